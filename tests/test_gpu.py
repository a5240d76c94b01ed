"""The GPU path gives the CPU's results. Without a card, Triton's interpreter runs it."""

import contextlib
import inspect
import json
import math
import os
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import shapes
from known_cases import CASES, DIRECTIONS, col
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import densescan
from densescan import DBSCAN
from densescan.metrics.catalogue import make_metric

torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")

from densescan.gpu import device, formulas  # noqa: E402
from densescan.gpu.dbscan import neighbours  # noqa: E402
from densescan.gpu.search import batches, filters, order  # noqa: E402

INTERPRETED = triton.knobs.runtime.interpret
PLACE = "cpu" if INTERPRETED else "cuda"
interpreter_only = pytest.mark.skipif(not INTERPRETED, reason="stands in for a card")


@contextlib.contextmanager
def passes(way):
    """A product's pairs would always be listed on small inputs."""
    with pytest.MonkeyPatch.context() as patch:
        if way == "searched":
            patch.setattr(neighbours, "_list_pairs", lambda search: None)
        yield


@pytest.fixture(params=["tree", "listed", "searched"])
def algorithm(request):
    """Each way of finding neighbours, as the name that asks for its filter."""
    with passes(request.param):
        yield "grid" if request.param == "tree" else "brute"


@pytest.fixture
def resident(monkeypatch):
    """Makes a tensor on the GPU. Under the interpreter, every tensor passes for one."""
    if INTERPRETED:
        monkeypatch.setattr(torch.Tensor, "is_cuda", True, raising=False)
        monkeypatch.setattr(torch.Tensor, "__array__", None)
    return lambda values, **options: torch.tensor(values, device=PLACE, **options)


def assert_as_on_cpu(X, *arguments, weights=None, new=None, **parameters):
    ours, theirs = (
        DBSCAN(*arguments, device=name, **parameters).fit(X, sample_weight=weights)
        for name in ("cuda", "cpu")
    )
    for name in ("labels_", "core_sample_indices_", "components_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    if new is not None:
        assert_array_equal(ours.predict(new), theirs.predict(new), strict=True)
    return ours


@pytest.mark.parametrize("size", [1e-320, 1e-160, 1, 1e160, 1e300])
@pytest.mark.parametrize(
    "name",
    ["euclidean", "sqeuclidean", "seuclidean", "manhattan", "chebyshev", "cosine", "correlation"],
)
def test_formulas_agree_to_the_bit(name, size):
    rng = np.random.default_rng(0)
    X, pairs = rng.normal(size=(40, 7)).clip(-1, 1) * size, rng.integers(40, size=(300, 2))
    X[0] = 0
    metric = make_metric(name, metric_params={"V": rng.random(7)} if name == "seuclidean" else None)
    with device.open_device("cuda", None, None, False) as gpu:
        rows = formulas.Placed(formulas.as_rows(gpu.tensor(X), metric), gpu.tensor(np.arange(40)))
        measured = formulas.measure(metric, rows, rows, gpu.tensor(pairs, torch.int32), gpu)
    assert_array_equal(measured.cpu(), metric.paired(X, pairs[:, 0], X, pairs[:, 1]))


def test_hard_cases(algorithm):
    gpu = {"device": "cuda", "algorithm": algorithm}
    for X, eps, min_samples, labels in CASES.values():
        assert_array_equal(DBSCAN(eps, min_samples=min_samples, **gpu).fit_predict(X), labels)
    model = DBSCAN(1, min_samples=3, **gpu)
    model.fit(col(9, 0, 0.5, 5, 5.5, 20), sample_weight=[3, 2, 1, 4, -2, 0])
    assert_array_equal(model.labels_, [0, 1, 1, -1, -1, -1])
    model.fit(col(0, 0.25, 0.5, 2, 2.25, 2.5, 2.75, 3.75))
    assert_array_equal(model.predict(col(1.125, 1.375, -1, 4.5, 1.25)), [0, 1, 0, -1, 0])
    model = DBSCAN(1, min_samples=1, **gpu).fit(np.zeros((10, 1)), sample_weight=[0.1] * 10)
    assert len(model.core_sample_indices_) == 10
    for eps, min_samples in [(0.1, 2), (0.1, 1), (1, 5)]:
        options = {"min_samples": min_samples, "metric": "cosine", "algorithm": algorithm}
        assert_as_on_cpu(DIRECTIONS, eps, new=[*DIRECTIONS, [2, -1]], **options)
    assert_as_on_cpu(np.zeros((3, 2)), min_samples=1, metric="cosine", new=[[1, 0], [0, 0]])


@pytest.mark.parametrize("algorithm", ["grid", "brute"])
@pytest.mark.parametrize("size", [1e-300, 1e-162, 1e154, 1e307])
def test_the_ends_of_the_float_range(size, algorithm):
    X = np.random.default_rng(0).integers(-9, 10, (50, 2)) * size
    for eps in (5e-324, size, 1.0, 1.7e308):
        assert_as_on_cpu(X, eps, min_samples=2, algorithm=algorithm, new=X[:9] / 2)


def test_a_chain_through_three_levels():
    X = np.random.default_rng(0).permutation(1060)[:, None] * 1.0
    X[X == 500] = -9
    assert assert_as_on_cpu(X, 1, min_samples=3, new=X[:40] + 0.5).labels_.max() == 1


@pytest.mark.parametrize(("way", "n"), [("listed", 900), ("listed", 600), ("searched", 300)])
def test_many_tiles(way, n):
    """An even and an odd number of them, which pair off differently."""
    X = shapes.blobs(np.random.default_rng(3), n, 70)
    with passes(way):
        model = assert_as_on_cpu(X, 10, weights=np.arange(n) % 3, new=X[:200] + 0.3)
    assert model.algorithm_ == "brute"
    assert 0 < len(model.core_sample_indices_) < n


@pytest.mark.parametrize(("n", "surplus"), [(1060, 0), (200, 1)])
def test_whole_nodes_are_counted_with_negative_weights(n, surplus):
    rng = np.random.default_rng(0)
    X, weights = rng.random((n, 1)), rng.choice([-1.0, 1], n, p=[0.3, 0.7])
    model = assert_as_on_cpu(X, 2, min_samples=int(weights.sum()) + surplus, weights=weights)
    assert len(model.core_sample_indices_) == (0 if surplus else n)


def test_heaps_that_lie_eps_apart_are_merged(monkeypatch):
    measured = []
    measure = batches.measure
    monkeypatch.setattr(batches, "measure", lambda *a: measured.append(len(a[3])) or measure(*a))
    X = np.random.default_rng(0).integers(4, size=(5000, 1)) * 0.1
    assert_as_on_cpu(X, 0.1, min_samples=3000, new=X[:30] + 0.05)
    assert 0 < sum(measured) < 200


def test_unsure_pairs_past_their_buffer(algorithm, monkeypatch):
    monkeypatch.setattr(batches, "_UNSURE_ROOM", 1)
    X = np.delete(np.indices((10, 10)).reshape(2, -1).T, [14, 37, 52, 55], axis=0)
    assert_as_on_cpu(X, 1, algorithm=algorithm, new=X + 0.5)


def test_a_clump_too_far_out_for_half_precision_takes_the_tree():
    X, metric = np.random.default_rng(0).normal(size=(1000, 64)) / 12, make_metric("euclidean")
    strays, clump = X.copy(), X.copy()
    strays[::10] *= 3000
    clump[::10] += 40
    with device.open_device("cuda", None, None, False) as gpu:
        chosen = [
            filters.choose_filter(rows[:256], metric, 1, "auto", gpu) for rows in (X, strays, clump)
        ]
    assert [each.algorithm for each in chosen] == ["brute", "brute", "grid"]


@pytest.mark.parametrize("algorithm", ["grid", "brute"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "minkowski", "cosine", "geo"])
def test_rows_that_two_clusters_reach(metric, algorithm):
    X = np.indices((6, 6)).reshape(2, -1).T + np.array([40.0, 7])
    new = np.vstack([X + 0.5, X + np.random.default_rng(0).random(X.shape)])
    eps = 0.9 * densescan.distance(X[0], X[1], metric, p=3)
    assert_as_on_cpu(X, eps, min_samples=1, metric=metric, p=3, algorithm=algorithm, new=new)


@pytest.mark.parametrize("shape", [shapes.distant_clumps, shapes.heavy_tails, shapes.blobs])
def test_the_order_keeps_neighbours_together(shape):
    X = shape(np.random.default_rng(0), 6000, 2)
    with device.open_device("cuda", None, None, False) as gpu:
        rows = order.curve_order(gpu.tensor(X), gpu.tensor(np.ones(2)), 1e-6).cpu().numpy()
    assert_array_equal(np.sort(rows), np.arange(len(X)))
    steps = np.hypot(*np.diff(X[rows], axis=0).T)
    assert np.median(steps) <= 8 * np.median(densescan.k_distances(X, 2))


# Arrays in and out.


@pytest.mark.parametrize("name", ["auto", "cpu", "cuda", "torch"])
def test_tensors_come_back_as_tensors(name, resident, tmp_path):
    rows = [[0, 0], [0, 1], [5, 5], [5, 6], [9, 0]]
    X = resident(rows, dtype=torch.float32, requires_grad=True)
    model = DBSCAN(1, min_samples=2, device=name).fit(X, sample_weight=resident([1] * 5))
    assert (model.device_ == "cpu") == (name in ("auto", "cpu"))
    results = model.labels_, model.core_sample_indices_, model.components_, model.predict(X)
    expected = [0, 0, 1, 1, -1], [0, 1, 2, 3], rows[:4], [0, 0, 1, 1, -1], [0, 0, 1, 1, 1]
    for result, values in zip([*results, model.assign_noise()], expected, strict=True):
        assert result.device == X.device
        assert result.tolist() == values
    assert isinstance(model.predict(rows), np.ndarray)
    assert model.predict(X[:0]).tolist() == []
    assert_array_equal(model.summary()["size"], [2, 2])
    assert b"torch._" not in pickle.dumps(model)
    assert pickle.loads(pickle.dumps(model)).predict(X).tolist() == expected[0]
    assert X.tolist() == rows


@pytest.mark.parametrize(("width", "metric"), [(2, "euclidean"), (384, "cosine")])
def test_a_fit_asks_little_of_the_host(width, metric, resident, monkeypatch):
    from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

    calls, run = [], type(batches.walk).run

    class Counter(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            calls.append(function.overloadpacket.__name__)
            return function(*arguments, **options or {})

    def uncounted(*arguments, **options):  # The interpreter makes calls of its own.
        with _disable_current_modes():
            return run(*arguments, **options)

    monkeypatch.setattr(type(batches.walk), "run", uncounted)
    X = np.random.default_rng(0).integers(30, size=(200, width)).astype("f4")
    eps = np.sort(densescan.distance(X[0], X, metric))[3]  # So that some pairs are unsure.
    X = resident(X)
    with Counter():
        DBSCAN(eps, metric=metric, device="cuda").fit(X)
    # An array's way to the device or back counts once, whether or not there is a card to copy to.
    calls = [name for name in calls if name != "_to_copy"]
    assert 20 < len(calls) <= 40
    assert 1 + calls.count("_local_scalar_dense") + calls.count("nonzero") <= 6  # With the sample.


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "uint8", "int64", "bool"])
def test_types_and_strides_of_tensors(dtype, resident):
    X = resident([[0, 0, 1, 1], [0, 0, 1, 1], [1, 1, 0, 1]], dtype=getattr(torch, dtype)).T
    for name in ("cuda", "cpu"):
        assert DBSCAN(min_samples=2, device=name).fit_predict(X).tolist() == [0, 0, -1, -1]


def test_the_rest_of_the_library_takes_tensors(resident):
    X = resident([[0.0, 0], [0, 1], [1, 0], [5, 5], [5, 6], [6, 5]])
    labels = DBSCAN(1, min_samples=2, device="cuda").fit_predict(X)
    assert densescan.scores.evaluate(X, labels, labels)["ari"] == 1
    assert densescan.scores.dbcv(X, labels) > 0.5
    assert_array_equal(densescan.HDBSCAN(3).fit(X).predict(X), [0, 0, 0, 1, 1, 1], strict=True)
    model = DBSCAN(9, min_samples=2, time_eps=1).fit(X, times=labels, groups=labels)
    assert model.labels_.equal(labels)
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    assert densescan.plot.clusters(X, labels, ax=axes).has_data()


def test_reversed_views_of_one_row_or_column():
    X = col(0, 0.5, 5)
    assert_as_on_cpu(X[:, ::-1], min_samples=2, new=X[::-1][:1])


@interpreter_only
def test_cupy_arrays_come_back_as_cupy_arrays(monkeypatch):
    class Array(np.ndarray):
        device = contextlib.nullcontext()
        device.id = 0

        def get(self):
            return np.array(self)

    def from_dlpack(tensor):
        return np.from_dlpack(tensor).view(Array)

    cupy = SimpleNamespace(ndarray=Array, from_dlpack=from_dlpack, asarray=lambda a: a.view(Array))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(torch, "from_dlpack", torch.from_numpy)
    X = col(9, 5.5, 5, 0.5, 0).view(Array)[::-1]
    for name in ("cuda", "cpu"):
        model = DBSCAN(1, min_samples=2, device=name).fit(X)
        for labels in (model.labels_, model.predict(X)):
            assert isinstance(labels, Array)
            assert labels.tolist() == [0, 0, 1, 1, -1]


@pytest.mark.parametrize(("metric", "eps"), [("euclidean", 0.03), ("geo", 3000), ("cosine", 1e-5)])
def test_nothing_of_size_n_comes_to_the_host(metric, eps, resident, monkeypatch):
    crossed, to_host = [], torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "cpu", lambda t: crossed.append(len(t)) or to_host(t))
    rng = np.random.default_rng(0)
    X, weights = resident(rng.random((400, 2))), resident(rng.choice([0.1, 1, 1e-40], 400))
    model = DBSCAN(eps, min_samples=1, metric=metric, device="cuda").fit(X, sample_weight=weights)
    assert model.predict(X[:300]).max() > 0
    assert max(crossed) <= 257


def test_a_saved_model_needs_no_gpu(resident, tmp_path):
    X = resident(col(0, 0.5, 5, 5.5, 9))
    DBSCAN(1, min_samples=2, device="cuda").fit(X).save(tmp_path / "model")
    code = (
        "import sys, densescan; model = densescan.load(sys.argv[1]);"
        "print(model.predict([[5.2], [0.1], [9]]), 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model"], text=True)
    assert output.strip() == "[ 1  0 -1] False"
    assert_array_equal(
        densescan.load(tmp_path / "model").set_params(device="cuda").predict([[5]]), [1]
    )


def test_the_command(run):
    Path("in.csv").write_text("x,y\n0,0\n0,1\n5,5\n5,6\n9,0\n")
    line = "cluster in.csv --eps 0.6 --min-samples 2 --scale standard --device cuda"
    facts = run(f"{line} --save model --json").facts
    assert (facts["clusters"], facts["noise"]) == (2, 1)
    assert facts["settings"]["device"] != "cpu"
    assert run("predict model in.csv --device cuda --json").facts["clustered"] == 4
    assert run(f"{line} --method hdbscan").refused("--device cuda does not go with --method")
    assert run(f"{line} --by x").refused("--device cuda does not go with --by")
    assert run("cluster in.csv --method hdbscan --min-samples 2 --save other").status == 0
    assert run("predict other in.csv --device cuda").refused("does not go with HDBSCAN")
    assert run("cluster in.csv --device tpu").refused("device 'tpu' is unknown")


# Refusals.


@pytest.mark.parametrize(
    ("parameters", "arguments", "cause"),
    [
        ({"algorithm": "hnsw"}, {}, "hnsw"),
        ({"periodic": [9, 9]}, {}, "periodic"),
        ({"eps": "auto"}, {}, "choosing eps"),
        ({"metric": "precomputed"}, {}, "precomputed"),
        ({"metric": "hamming"}, {}, "hamming"),
        ({"metric": "seuclidean"}, {}, "without metric_params"),
        ({"time_eps": 1}, {"times": [0, 1]}, "times"),
        ({}, {"groups": [0, 1]}, "groups"),
        ({}, {"X": csr_array(np.eye(2))}, "sparse"),
    ],
)
def test_what_the_gpu_lacks(parameters, arguments, cause):
    with pytest.raises(ValueError, match=f"The GPU does not go with .*{cause}"):
        DBSCAN(device="cuda", **parameters).fit(**{"X": np.eye(2)} | arguments)


def test_bad_input_is_named_as_on_the_cpu(resident):
    X = np.zeros((5000, 2))
    X[4321, 1] = math.nan
    bad = [
        ({}, X, None, "Row 4321, column 1 of X is NaN"),
        ({}, X[::-1].copy(), None, "Row 678, column 1 of X is NaN"),
        ({"metric": "geo"}, [[0.0, 100], [95, 0]], None, "Row 1, column 0 .* latitude"),
        ({}, [1.0, 2], None, "Reshape your data"),
        ({}, X[:0], None, "0 sample"),
        ({}, [[1j]], None, "Complex"),
        ({}, X[:2], [0, 0], "Every sample_weight is zero"),
        ({}, X[:2], [1, math.nan], r"sample_weight\[1\] is nan"),
        ({}, X[:2], [1, 1, 1], "one weight per row"),
    ]
    for parameters, rows, weights, message in bad:
        with pytest.raises(ValueError, match=message):
            DBSCAN(device="cuda", **parameters).fit(
                resident(rows), None, weights and resident(weights)
            )


@pytest.mark.parametrize("module", ["torch", "triton"])
def test_a_missing_extra_is_named(module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r'pip install "\.\[gpu\]"'):
        DBSCAN(device="cuda").fit([[0]])


def test_a_missing_gpu_is_named(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="needs an NVIDIA GPU, but torch"):
        DBSCAN(device="cuda").fit([[0]])
    assert DBSCAN().fit([[0]]).device_ == "cpu"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(ValueError, match="numbered 0 to 1"):
        DBSCAN(device="cuda:2").fit([[0]])


def test_running_out_of_memory_says_what_to_lower(monkeypatch):
    def refuse(*arguments):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(batches, "new_notes", refuse)
    with pytest.raises(MemoryError, match="Lower batch_size"):
        DBSCAN(device="cuda").fit([[0]])


def test_the_default_loads_no_torch():
    code = "import sys, densescan; densescan.DBSCAN().fit([[0]]); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


# Compiling.


def launch_every_variant():
    rng = np.random.default_rng(0)
    narrow, wide = (
        np.indices((3, 3, 4)).reshape(3, -1).T * 1.0,
        rng.integers(2, size=(9, 130)) * 1.0,
    )
    for way in ("listed", "searched"):
        with passes(way):
            for X, eps in ((np.float32(narrow), 1), (wide, 8)):
                model = DBSCAN(eps, min_samples=6, device="cuda").fit(X)
                model.fit(X, sample_weight=[2] * len(X))
    for X in (narrow, np.eye(130)[:4]):
        DBSCAN(0.9, min_samples=1, device="cuda").fit(X).predict((X[1:] + X[:-1]) / 2)
    for metric, params in [
        ("manhattan", {"w": [1, 1, 0]}),
        ("chebyshev", None),
        ("minkowski", {"p": 3}),
        ("seuclidean", {"V": [1, 1, 1]}),
        ("cosine", None),
        ("correlation", None),
    ]:
        eps = 0.999999 * densescan.distance(narrow[13], narrow[17], metric, metric_params=params)
        model = DBSCAN(eps, min_samples=1, metric=metric, metric_params=params, device="cuda")
        model.fit(narrow).predict(narrow + 0.25)
    DBSCAN(1, device="cuda").fit(np.arange(1100)[:, None] // 500 * 1.0)
    DBSCAN(1e-6, metric="geo", device="cuda").fit(narrow[:, :2])
    with device.open_device("cuda", None, None, False) as gpu:
        X = shapes.distant_clumps(rng, 1100, 1)
        sieve = filters.choose_filter(X, make_metric("euclidean"), 1e-3, "auto", gpu)
        sieve.index(formulas.Rows(gpu.tensor(X), None), gpu)


def compiled(launches, capability, folder):
    (folder / "launches").write_bytes(pickle.dumps(launches))
    script = Path(__file__).with_name("compile_kernels.py")
    output = subprocess.check_output(
        [sys.executable, script, folder / "launches", str(capability)],
        env=os.environ | {"TRITON_INTERPRET": "0"},
    )
    return [binary | {"capability": capability} for binary in json.loads(output)]


@interpreter_only
def test_every_kernel_compiles(tmp_path, monkeypatch):
    from triton.runtime.interpreter import InterpretedFunction

    launches, reached, rewrite, run = (
        [],
        set(),
        InterpretedFunction.rewrite,
        InterpretedFunction.run,
    )

    def record(kernel, *arguments, grid, warmup, **options):
        launches.append((kernel.fn.__module__, kernel.fn.__name__, arguments, options))
        return run(kernel, *arguments, grid=grid, warmup=warmup, **options)

    monkeypatch.setattr(InterpretedFunction, "run", record)
    monkeypatch.setattr(InterpretedFunction, "rewrite", lambda f: reached.add(f) or rewrite(f))
    launch_every_variant()
    modules = [module for name, module in sys.modules.items() if name.startswith("densescan.gpu.")]
    for module in modules:
        for name, kernel in inspect.getmembers(
            module, lambda f: isinstance(f, InterpretedFunction)
        ):
            assert kernel in reached, name

    binaries = compiled(launches, 90, tmp_path)
    assert {binary["name"] for binary in binaries} == {launch[1] for launch in launches}
    # Only the product uses anything that differs on older cards. There its registers have no cap.
    sweeps = [(*each[:3], each[3] | {"maxnreg": None}) for each in launches if each[1] == "sweep"]
    binaries += compiled(sweeps, 80, tmp_path)
    for binary in binaries:
        instructions = " ".join(binary["instructions"])
        assert binary["shared"] <= 99 * 1024  # The least that a card of capability 8 offers.
        if binary["name"] == "sweep":
            assert {80: "mma.sync", 90: "wgmma.mma_async"}[binary["capability"]] in instructions
            assert binary["stack"] == 0
        if binary["name"] in ("_measure", "_find_directions"):
            arithmetic = {"add", "sub", "mul", "div", "sqrt", "fma", "mad", "rcp", "rsqrt"}
            on_doubles = {name for name in binary["instructions"] if name.endswith(".f64")}
            used = {name for name in on_doubles if name.split(".")[0] in arithmetic}
            assert used <= {f"{name}.rn.f64" for name in ("add", "sub", "mul", "div", "sqrt")}
            assert used
