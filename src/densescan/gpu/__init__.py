"""DBSCAN on a GPU: torch holds the arrays, and Triton kernels do the work."""
