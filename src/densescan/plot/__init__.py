"""Pictures, on matplotlib (extra `viz`). Each function draws on `ax`, or a new one, and returns it."""

from densescan.plot.scatter import clusters

__all__ = ["clusters"]
