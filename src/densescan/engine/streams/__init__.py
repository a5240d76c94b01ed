"""DBSCAN of a changing set of points."""
