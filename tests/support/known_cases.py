"""Inputs with their known labels, which every device must give."""

import numpy as np


def col(*values):
    return np.array(values, dtype=float)[:, None]


LATTICE = np.indices((3, 3)).reshape(2, -1).T
DIRECTIONS = [[0, 0], [0, 0], [1, 2], [3, 6], [-1, -2]]
SPOKES = [r * np.array(u) for u in [(1, 0), (-1, 0), (0, 1)] for r in (2, 2.5, 3, 1)] + [(0, 0)]
CORNERS = np.repeat([[0, 0], [2**32, 0], [0, 2**32], [2**32, 2**32], [1e18, 0]], 2, axis=0)
SURVEY = np.float32([6e5, 5e6]) + np.float32([[x, 0] for x in (0, 0.5, 1, 4, 4.5, 9)])

CASES = {
    "extent overflows a grid": (CORNERS, 2**0.5, 2, [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]),
    "float32 far from the origin": (SURVEY, 0.75, 2, [0, 0, 0, 1, 1, -1]),
    "eps is not rounded to float32": (np.float32([[0], [0.1]]), 0.1, 2, [-1, -1]),
    "timestamps": (1.8e9 + col(0, 0.25, 0.5, 3, 3.25, 9), 0.3, 2, [0, 0, 0, 1, 1, -1]),
    "ties at eps": (LATTICE, 1, 5, [-1, 0, -1, 0, 0, 0, -1, 0, -1]),
    "just below the ties": (LATTICE, np.nextafter(1, 0), 5, [-1] * 9),
    "a computed distance as eps": ([[0, 0, 0], [1, 1, 1]], np.sqrt(3), 2, [0, 0]),
    "shared border": (col(4, 3.75, 3.5, 3, 2, 1, 0.5, 0.25, 0), 1, 4, [0] * 5 + [1] * 4),
    "a cluster of one": (SPOKES, 1, 4, [0] * 4 + [1] * 4 + [2] * 4 + [3]),
    "uint8 does not wrap": (np.uint8([[0], [1], [254], [255], [128]]), 1, 2, [0, 0, 1, 1, -1]),
    "booleans": (np.array([[1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 0, 1]], bool), 1, 2, [0, 0, -1]),
    "one noise point": (np.ones((1, 2)), 1, 5, [-1]),
    "one core point": (np.ones((1, 2)), 1, 1, [0]),
}
