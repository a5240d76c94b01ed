"""Neighbour searches: who is within a radius of a row, and who is nearest to it.

`index.py` chooses between the box tree (`tree/`) and the graphs (`graphs/`).
"""
