"""DBSCAN's passes and `predict`, on the GPU."""
