"""Random points in shapes that trouble an index."""


def lattice(rng, n, width):
    return rng.integers(0, int(n ** (1 / width)) + 2, (n, width)).astype(float)


def blobs(rng, n, width):
    centres = rng.normal(0, 6, (rng.integers(1, 12), width))
    return rng.choice(centres, n) + rng.normal(size=(n, width))


def heaps(rng, n, width):
    return rng.choice(rng.normal(size=(n // 20 + 1, width)), n)


def heavy_tails(rng, n, width):
    return rng.standard_cauchy((n, width)) ** 3


def thin_sheet(rng, n, width):
    return rng.random((n, 2)) @ rng.normal(size=(2, width))


def distant_clumps(rng, n, width):
    return rng.normal(size=(n, width)) + rng.choice([0, 1e4, -1e9, 1e15], (n, 1))


SHAPES = [lattice, blobs, heaps, heavy_tails, thin_sheet, distant_clumps]
