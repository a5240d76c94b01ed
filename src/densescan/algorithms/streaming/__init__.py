"""Incremental DBSCAN: repairs the clusters after a batch, and hands their ids on."""
