"""DBSCAN's fit and its model."""
