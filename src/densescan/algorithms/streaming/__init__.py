"""Incremental DBSCAN: repairs the clusters after a batch, and keeps their ids stable."""
