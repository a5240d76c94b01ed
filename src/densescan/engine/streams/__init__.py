"""DBSCAN of a changing set of points. `stream.py` is the way in."""
