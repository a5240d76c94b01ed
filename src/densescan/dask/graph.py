"""The task graph: sample and cut, then count, link, number and attach."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed

from densescan import __version__
from densescan.dask import tasks
from densescan.dask.cells import Cell, Cut, cells_of, coordinates, cut_sample
from densescan.dask.layer import Layer
from densescan.engine.checks import check_values
from densescan.engine.parameters import DbscanParameters
from densescan.engine.settings import check_settings
from densescan.engine.support import Feature
from densescan.inputs.axis_names import latitude_first
from densescan.inputs.parameters import positive_integer
from densescan.inputs.points import ALL_WEIGHTS_ZERO, as_matrix, check_shape, check_weights
from densescan.metrics.base import CompiledMetric, outer_radius
from densescan.runtime.arrays import Array, sample_rows
from densescan.runtime.threads import ThreadPool

_PART_VALUES = 5_000_000
_LEAST_PART_ROWS = 20_000
_SAMPLE_VALUES = 400_000
_LEAST_SAMPLE = 64
_HALOS_PER_TASK = 4  # Each may be as large as its part.


class NoRows(ValueError):
    pass


def check_workers(client: Any) -> None:
    def version() -> str | None:  # Nested, so that it travels whole and imports nothing.
        try:
            return str(__import__("densescan").__version__)
        except ImportError:
            return None

    for worker, found in client.run(version).items():
        if found != __version__:
            has = f"densescan {found}" if found else "no densescan"
            raise ValueError(f"The worker at {worker} has {has}. Install {__version__} there.")


def _check_current_workers() -> None:
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if hasattr(client, "run"):
        check_workers(client)


def _row_blocks(collection: Any, name: str) -> list[Delayed]:
    if isinstance(collection, da.Array):
        whole_rows = collection.rechunk({1: -1}) if collection.ndim == 2 else collection
        return list(whole_rows.to_delayed().ravel())
    if not hasattr(collection, "npartitions"):
        raise TypeError(
            f"{name} must be a Dask array or DataFrame, not {type(collection).__name__}."
        )
    blocks = list(collection.to_delayed())
    return (
        [delayed(_in_order)(block, list(collection.columns)) for block in blocks]
        if collection.ndim == 2
        else blocks
    )


def _in_order(frame: Any, columns: list[Any]) -> Any:
    return frame if list(frame.columns) == columns else frame[columns]


@contextlib.contextmanager
def _naming_chunk(chunk: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In chunk {chunk}, counting rows from its start: {error}") from None


def _as_points(block: Any, chunk: int) -> Array:
    if len(block) == 0:  # A column with no vectors cannot tell their width or type.
        return np.empty((0, 1), np.float16)
    with _naming_chunk(chunk):
        points = np.asarray(as_matrix(block, short=True))
    # Chunks may differ in type, and floats of any sizes join into one that the metrics read.
    return points if points.dtype.kind == "f" else points.astype(np.float16)


def _as_weights(block: Any, X: Array) -> Array | None:
    return None if block is None else check_weights(block, len(X), all_zero=True)


def _unchanged(X: Array, size: int, width: int) -> Array:
    if len(X) != size:
        raise ValueError(
            f"A chunk of X had {size:,} rows, and now has {len(X):,}. Persist X first."
        )
    return X.reshape(size, width)


class Survey(NamedTuple):
    size: int
    weightless: bool
    places: Array  # Of the sample.
    sample: Array


def _survey(X: Array, weights: Any, metric: CompiledMetric, chunk: int, n_chunks: int) -> Survey:
    """Checks and samples a chunk."""
    with _naming_chunk(chunk):
        check_values(X, metric, ThreadPool(1))
        weights = _as_weights(weights, X)
    places = sample_rows(len(X), max(_SAMPLE_VALUES // n_chunks // X.shape[1], _LEAST_SAMPLE))
    return Survey(len(X), weights is not None and not weights.any(), places, X[places])


def _common_width(surveys: list[Survey]) -> int:
    widths = {survey.sample.shape[1]: at for at, survey in enumerate(surveys) if survey.size}
    (width, chunk), *others = widths.items()
    for other_width, other in others:
        raise ValueError(
            f"The rows of chunk {other} have {other_width} numbers, but those of chunk {chunk} "
            f"have {width}."
        )
    return width


def _plan_cuts(
    surveys: list[Survey], starts: Array, metric: CompiledMetric, n_parts: int
) -> tuple[Cut | None, list[Cell]]:
    largest = max(survey.size for survey in surveys)
    most_sampled = max(len(survey.places) for survey in surveys)
    rows, sample = [], []
    for (size, _, places, X), start in zip(surveys, starts, strict=False):
        if size:  # Small chunks are thinned, so that every sampled row stands for as many.
            kept = sample_rows(len(X), -(-most_sampled * size // largest))
            rows.append(places[kept] + start)
            sample.append(X[kept])
    points = coordinates(np.concatenate(sample), metric)
    cut = cut_sample(points, np.concatenate(rows), n_parts)
    everywhere = np.full(points.shape[1], np.inf)
    return cut, cells_of(cut, Cell(-everywhere, everywhere))


def _label_parts(
    layer: Layer, work: tasks.Tasks, parts: list[Any], cells: list[Cell], starts: Array
) -> list[Any]:
    call, (lows, highs) = layer.call, np.array(cells).swapaxes(0, 1)
    near = [np.flatnonzero(cell.reaches(lows, highs, work.radius)).tolist() for cell in cells]
    adjacent = [[q for q in near[p] if q != p and p in near[q]] for p in range(len(cells))]
    halos: dict[tuple[int, int], Any] = {}
    for p, part in enumerate(parts):
        for start in range(0, len(adjacent[p]), _HALOS_PER_TASK):
            others = adjacent[p][start : start + _HALOS_PER_TASK]
            some_halos = call(work.halos, part, lows[others], highs[others])
            halos |= {(p, q): layer.item(some_halos, at) for at, q in enumerate(others)}
    components = [
        call(
            work.components,
            part,
            [call(work.count_halo, halos[p, q], halos[q, p]) for q in adjacent[p]],
        )
        for p, part in enumerate(parts)
    ]
    roles = {(p, q): call(tasks.by_role, halo, components[p]) for (p, q), halo in halos.items()}
    edges = [call(work.link, roles[p, q], roles[q, p]) for p, q in halos if p < q]
    numbering = call(tasks.number_globally, [layer.item(found, 1) for found in components], edges)
    return [
        call(
            work.finish,
            part,
            components[p],
            numbering,
            [call(work.attach_halo, roles[p, q], roles[q, p], numbering) for q in adjacent[p]],
            starts,
        )
        for p, part in enumerate(parts)
    ]


def label_blocks(
    blocks: list[Any],
    weights: list[Any],
    eps: Any,
    min_samples: int,
    metric: str,
    n_parts: int | None = None,
) -> tuple[list[Delayed], list[int]]:
    """Each block's core flags and labels, and its size. Blocks are read now and again later."""
    settings = check_settings(DbscanParameters(min_samples=min_samples, metric=metric, n_jobs=1))
    settings.check_support({Feature.DASK: True, Feature.CHOOSING_EPS: eps == "auto"})
    formula, eps = settings.metric.compiled, settings.metric.check_eps(eps)
    assert formula
    _check_current_workers()
    points = [delayed(_as_points)(block, at) for at, block in enumerate(blocks)]
    surveys = dask.compute(
        *(delayed(_survey)(X, weights[at], formula, at, len(points)) for at, X in enumerate(points))
    )
    sizes = [survey.size for survey in surveys]
    starts = np.array([0, *itertools.accumulate(sizes)])
    if starts[-1] == 0:
        raise NoRows("X has no rows.")
    width = _common_width(surveys)
    if all(survey.weightless for survey in surveys):
        raise ValueError(ALL_WEIGHTS_ZERO)
    if n_parts is None:
        n_parts = int(-(-starts[-1] // max(_PART_VALUES // width, _LEAST_PART_ROWS)))
    cut, cells = _plan_cuts(surveys, starts, formula, positive_integer("n_parts", n_parts))
    work = tasks.Tasks(settings, formula, eps, outer_radius(formula.reach(width), eps))
    layer = Layer()
    pieces = [
        layer.call(
            work.split,
            layer.call(_unchanged, X, size, width),
            layer.call(_as_weights, given, X),
            start,
            cut,
        )
        for X, given, start, size in zip(points, weights, starts, sizes, strict=False)
    ]
    parts = [
        layer.call(tasks.join, [layer.item(split, p) for split in pieces])
        for p in range(len(cells))
    ]
    labelled = _label_parts(layer, work, parts, cells, starts)
    results = [
        layer.call(tasks.gather, [layer.item(part, at) for part in labelled], size)
        for at, size in enumerate(sizes)
    ]
    return layer.finish(results, [*points, *weights]), sizes


def _check_not_text(frame: Any) -> None:
    kinds = [frame.dtype] if frame.ndim == 1 else list(frame.dtypes)
    if len(kinds) == 1 and str(kinds[0]).startswith("str"):
        raise ValueError(
            "X holds text, not numbers. Dask turns a pandas column of arrays into text, unless "
            "the frame is made under dask.config.set({'dataframe.convert-string': False})."
        )


def dbscan(
    X: Any,
    eps: float | str,
    *,
    min_samples: int = 5,
    metric: str = "euclidean",
    sample_weight: Any = None,
    n_parts: int | None = None,
) -> tuple[Any, Any]:
    """Cluster a Dask array or DataFrame, with exactly the labels that `densescan.DBSCAN` gives.

    `X` is read once now, to check and sample it, and again when the results are computed. Compute
    the two results together, or the work is done twice.

    Parameters
    ----------
    X : Dask array or DataFrame of shape (n_samples, n_features)
        The points. It may also be one column with a vector in each cell.
    eps : float or str
        Two points are neighbours when their distance is at most `eps`.
    min_samples : int, default=5
        The number of neighbours, itself included, that make a point core.
    metric : str, default="euclidean"
        Any compiled metric but ``"seuclidean"`` and ``"mahalanobis"``.
    sample_weight : Dask array or Series, default=None
        What each row counts towards `min_samples`, in the chunks of `X`.
    n_parts : int, default=None
        The number of parts that space is cut into. By default each has about 40 MB of rows.

    Returns
    -------
    core : Dask array of shape (n_samples,)
        Whether each row is core. It is lazy, and has the chunks of `X`.
    labels : Dask array of shape (n_samples,)
        Each row's cluster, or -1 for noise.
    """
    blocks = _row_blocks(latitude_first(X, metric), "X")
    if not isinstance(X, da.Array):  # It may be one column, with a vector in each cell.
        _check_not_text(X)
    elif X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but it has {X.ndim} dimensions.")
    if X.ndim == 2 and isinstance(X.shape[1], int):
        check_shape((1, X.shape[1]), "X", 1)  # Rows have no limit here.
    if (
        isinstance(X, da.Array)
        and isinstance(sample_weight, da.Array)
        and X.shape[:1] == sample_weight.shape
    ):
        sample_weight = sample_weight.rechunk(X.chunks[:1])
    weights = (
        [None] * len(blocks)
        if sample_weight is None
        else _row_blocks(sample_weight, "sample_weight")
    )
    if len(weights) != len(blocks):
        raise ValueError(f"sample_weight has {len(weights)} chunks, but X has {len(blocks)}.")
    results, sizes = label_blocks(blocks, weights, eps, min_samples, metric, n_parts)

    # Not Series: Dask would align those with X by its index, which may repeat.
    sized = list(zip(results, sizes, strict=True))
    core, labels = (
        da.concatenate([da.from_delayed(both[at], (size,), dtype) for both, size in sized])
        for at, dtype in enumerate((bool, np.int64))
    )
    return core, labels
