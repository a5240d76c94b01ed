"""Searches with no geometry: given distances, metrics that are not compiled, sparse rows, HNSW."""
