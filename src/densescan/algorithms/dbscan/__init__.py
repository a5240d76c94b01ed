"""DBSCAN: count neighbours, link the cores, attach the borders. `passes.py` runs the three."""
