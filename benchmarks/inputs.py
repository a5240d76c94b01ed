"""Synthetic inputs, each drawn from the generator that it is given, and real ones by file name."""

import functools
import gzip
from pathlib import Path

import numpy as np
import pandas as pd


def directions(rng, *shape):
    vectors = rng.standard_normal(shape)
    return vectors / np.sqrt(np.vecdot(vectors, vectors))[..., None]


def rings(rng, n):
    """Two round blobs of 40% each, a thin ring with a sixth of the points, and scattered rest."""
    kind = rng.choice(4, n, p=[0.4, 0.4, 1 / 6, 1 / 30])[:, None]
    blob = rng.standard_normal((n, 2)) + np.where(kind == 0, [-5, 0], [5, 0])
    ring = directions(rng, n, 2) * rng.uniform(7.95, 8.05, (n, 1)) + [0, 12]
    return np.select([kind < 2, kind == 2], [blob, ring], rng.uniform([-12, -6], [12, 22], (n, 2)))


def blobs(rng, n, width, count, scattered=0.0):
    """Unit Gaussians with centres in a cube of side 20, through which a share is scattered."""
    points = rng.choice(rng.uniform(-10, 10, (count, width)), n) + rng.standard_normal((n, width))
    loose = rng.random(n) < scattered
    points[loose] = rng.uniform(-10, 10, (loose.sum(), width))
    return points


def walks(rng, n, width):
    """Balls of 100 points, radius 100, along ten random walks; one point in 1,000 is a stray."""
    paths = np.cumsum(50 * width * directions(rng, n // 1000, 10, width), axis=0)
    stops = (paths + 1e5 * rng.random((10, width))).reshape(-1, width)
    points = stops[rng.permutation(n) % len(stops)]
    points += directions(rng, n, width) * 100 * rng.power(width, (n, 1))
    points[::1000] = 1e5 * rng.random(points[::1000].shape)
    return points


def topics(rng, n, width):
    """Like text embeddings: float32 unit vectors round topics whose sizes follow a power law."""
    count, latent = n // 40, 48
    centres = rng.normal(0, latent**-0.5, (count, latent)) @ rng.standard_normal((latent, width))
    centres += rng.normal(0, 0.5, centres.shape)
    popularity = 1 / np.arange(1, count + 1) ** 0.7
    points = rng.choice(centres.astype(np.float32), n, p=popularity / popularity.sum())
    points += np.float32(rng.uniform(0.3, 1.2, (n, 1))) * rng.standard_normal((n, width), "f4")
    return points / np.sqrt(np.vecdot(points, points))[:, None]


class Real:
    """A file in the folder given by `--data`. Jobs that need one are skipped without it."""

    def __init__(self, name, columns=None, prepare=np.asarray):
        self.name, self.columns, self.prepare = name, columns, prepare

    def load(self, folder: Path):
        if self.name.endswith(".npy"):
            return np.load(folder / self.name).astype(np.float32)
        frame = pd.read_parquet(folder / f"{self.name}.parquet", columns=self.columns)
        values = frame.drop(columns="label", errors="ignore").dropna().to_numpy(float)
        return np.ascontiguousarray(self.prepare(values))


class Fashion(Real):
    """All 70,000 images, from the folder or from where Debian's package puts them."""

    def __init__(self):
        super().__init__("fashion-mnist")

    def load(self, folder):
        folder = folder if (folder / self.name).is_dir() else Path("/usr/share/datasets")
        files = [folder / self.name / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k")]
        pixels = b"".join(gzip.decompress(file.read_bytes())[16:] for file in files)
        return np.frombuffer(pixels, np.uint8).reshape(-1, 28 * 28).astype(np.float32)


class Texts(Real):
    """The titles and questions of several sets, embedded by the default model."""

    def __init__(self):
        super().__init__("texts")

    @staticmethod
    @functools.cache
    def load(folder):
        from densescan.stories.embed import DEFAULT_MODEL, unit_vectors

        names = "text_stackoverflow text_banking77 news_uci_contiguous news_googlenews_T"
        frames = (pd.read_parquet(folder / f"{name}.parquet") for name in names.split())
        texts = [text for frame in frames for text in frame.text]
        return unit_vectors(texts, range(len(texts)), None, DEFAULT_MODEL)


def z_scores(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)
