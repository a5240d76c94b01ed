"""A way of searching: as it is asked for, or as it ran."""

from typing import NamedTuple


class Method(NamedTuple):
    algorithm: str = "auto"
    recall: float = 1.0  # The share of neighbours that "ivf" aims at, or is estimated to find.
