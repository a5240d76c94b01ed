"""k-nearest-neighbour searches, in a tree and in a graph."""
