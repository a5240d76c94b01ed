"""HDBSCAN and OPTICS: a spanning tree, its dendrogram, the condensed tree and its clusters."""
