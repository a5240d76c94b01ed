"""Every kernel compiles for real cards, whether or not one is here."""

import inspect
import json
import os
import pickle
import subprocess
import sys

import numpy as np

import densescan
from densescan import DBSCAN
from densescan.gpu import device, formulas
from densescan.gpu.search import filters
from densescan.metrics.catalogue import make_metric
from tests.support import shapes
from tests.support.gpu import interpreter_only, passes
from tests.support.paths import SCRIPTS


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
    script = SCRIPTS / "compile_kernels.py"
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
