"""Neighbour searches on the GPU: a box tree or a half-precision product, and their visitors."""
