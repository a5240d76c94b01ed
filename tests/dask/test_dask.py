import os
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from densescan import DBSCAN
from densescan.cli.main import main
from densescan.dask import dbscan, graph
from densescan.dask.client import local_client

SPACES = {
    "euclidean": (2, [1, 1.5, 99]),
    "manhattan": (3, [2, 3]),
    "geo": (2, [2e6, 4e6]),
    "cosine": (3, [0.05, 1]),
    "sqeuclidean": (30, [300, 420]),
}


def assert_local(result, X, eps, sample_weight=None, **options):
    core, labels = result
    model = DBSCAN(eps, **options).fit(X, sample_weight=sample_weight)
    assert_array_equal(np.flatnonzero(core), model.core_sample_indices_)
    assert_array_equal(labels, model.labels_)


@settings(max_examples=100)
@given(
    st.integers(0, 2**32),
    st.sampled_from(list(SPACES)),
    st.sampled_from([None, (0.1, 0.7, 1), (-1, 1, 2), (1e-30, 1)]),
)
def test_any_chunks_and_parts_give_the_local_labels(seed, metric, weights):
    rng, (width, radii) = np.random.default_rng(seed), SPACES[metric]
    n, eps, spread = rng.integers(1, 150), rng.choice(radii), rng.choice([0, 1, 5, 5, 5])
    X = rng.integers(-spread, spread + 1, (n, width)) * ([18.0, 36.0] if metric == "geo" else 1.0)
    chunks = tuple(np.diff([0, *np.sort(rng.integers(0, n + 1, rng.integers(4))), n]))
    weights = weights and rng.choice(weights, n)
    options = {"min_samples": int(rng.integers(1, 6)), "metric": metric}
    with dask.config.set(scheduler="sync"):
        lazy = dbscan(
            da.from_array(X, (chunks, 1)),
            eps,
            sample_weight=None if weights is None else da.from_array(weights, 40),
            n_parts=int(rng.integers(1, 7)),
            **options,
        )
        assert_local(dask.compute(*lazy), X, eps, weights, **options)


def test_labels_attach_by_position_when_the_index_repeats(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((400, 2)), columns=["x", "y"])
    frame.to_parquet(tmp_path / "p.parquet", row_group_size=100)
    lazy = dd.read_parquet(tmp_path / "p.parquet", split_row_groups=True)
    core, labels = dbscan(lazy[["x", "y"]], 0.06)
    joined = lazy.assign(core=core, cluster=labels).compute()
    assert_array_equal(joined.x, frame.x)
    assert_local((joined.core, joined.cluster), frame, 0.06)


def test_input_that_changes_between_reads_is_refused():
    sizes = iter([9, 5])
    X = da.from_delayed(dask.delayed(lambda: np.zeros((next(sizes), 2)))(), (np.nan, 2), float)
    with pytest.raises(ValueError, match="had 9 rows"):
        dbscan(X, 1)[1].compute()


def test_weights_may_be_zero_in_a_chunk_but_not_in_all():
    X = da.zeros((4, 1), chunks=2)
    labels = dbscan(X, 1, sample_weight=da.from_array(np.array([0, 0, 0, 5]), 2))[1]
    assert labels.compute().tolist() == [0] * 4
    with pytest.raises(ValueError, match="Every sample_weight is zero"):
        dbscan(X, 1, sample_weight=da.zeros(4, chunks=2))


def test_a_bad_value_is_named():
    with pytest.raises(ValueError, match="chunk 1"):
        dbscan(da.from_array(np.array([[0], [np.nan]]), 1), 1)


@pytest.mark.slow
def test_a_local_cluster_is_private_and_survives_a_killed_worker(monkeypatch):
    X, before = np.random.default_rng(0).random((60_000, 2)), dict(os.environ)
    with local_client(2, "2GB") as client:
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [socket for process in family for socket in process.net_connections()]
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
        victim, pid = next(iter(client.run(os.getpid).items()))
        futures = client.compute(dbscan(da.from_array(X, (5000, 2)), 0.005, n_parts=12))
        while len(client.has_what()[victim]) < 15 and not futures[1].done():
            time.sleep(0.01)
        psutil.Process(pid).kill()
        assert_local(client.gather(futures), X, 0.005)
        monkeypatch.setattr(graph, "__version__", "99")
        with pytest.raises(ValueError, match="Install 99"):
            dbscan(da.from_array(X), 1)
    assert dict(os.environ) == before


@pytest.mark.slow
def test_the_command_goes_from_parquet_to_parquet(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(np.random.default_rng(0).random((900, 2)), columns=["lat", "lon"])
    frame.loc[5, "lat"] = None
    frame.assign(half=np.arange(900) // 450).to_parquet("in", partition_cols=["half"])
    assert main(["cluster", "in", "--eps", "4km", "--workers", "1", "-o", "out"]) == 0
    written = pd.read_parquet("out").drop(index=5)
    assert set(written.half) == {0, 1}
    assert_local((written.role == "core", written.cluster), frame.dropna(), "4km", metric="geo")
    assert "1 skipped" in capsys.readouterr().out
    (frame * 99).to_parquet("c.parquet")
    assert main(["cluster", "*.parquet", "--eps", "4km", "--workers", "1", "-o", "failed"]) == 1
    assert not list(tmp_path.glob("*failed*"))


@pytest.mark.slow
def test_the_command_chooses_and_reads_rows_as_it_does_locally(run):
    frame = pd.DataFrame(
        {
            "lat": ["0,001", "0,001", "0,001", "oops", None, "0,001", "0,001"],
            "N/S": list("NSNNNNS"),
            "lon": [8, 8, 8, 8, 8, 8, np.inf],
            "kind": list("aaaaaba"),
        }
    )
    frame.to_parquet("in.parquet", row_group_size=2)
    line = "cluster in.parquet --eps 100m --min-samples 2 --where \"kind == 'a'\" --skip-invalid"
    assert run(f"{line} --workers 1 -o out").refused("--decimal point or comma")
    assert run(f"{line} --decimal comma --workers 1 -o out").status == 0
    assert run(f"{line} -o local.parquet").status == 0
    roles = ["core", "noise", "core", *["skipped"] * 4]
    assert [list(pd.read_parquet(name).role) for name in ("out", "local.parquet")] == [roles] * 2
    assert run(f"{line} --decimal comma --where 'lon < 0' --workers 1 -o none").refused("--where")
