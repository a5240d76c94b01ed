"""Pictures, on matplotlib (extra `viz`). Each draws on `ax`, or a new one, and returns it."""

from densescan.plot.curves import condensed_tree, k_distance, reachability, sweep
from densescan.plot.scatter import clusters

__all__ = ["clusters", "condensed_tree", "k_distance", "reachability", "sweep"]
