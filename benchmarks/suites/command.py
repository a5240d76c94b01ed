"""The whole command, from start to output file, beside the script that it replaces."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.harness import OURS, Job

NOTE_PEAK = """
import atexit, pathlib, sys
status, peak = pathlib.Path("/proc/self/status"), pathlib.Path("peak")
atexit.register(lambda: peak.write_text(status.read_text().split("VmHWM:")[1].split()[0]))
source, target, eps = sys.argv[1:]
"""
COMMAND = """
from densescan.cli.main import console
sys.argv[1:] = "cluster", source, "--eps", eps, "-o", target
sys.exit(console())
"""
SCRIPT = """
import pandas as pd
from sklearn.cluster import DBSCAN
kind = source.rsplit(".")[-1]
frame = getattr(pd, f"read_{kind}")(source)
frame["cluster"] = DBSCAN(float(eps), n_jobs=-1).fit_predict(frame[["x", "y"]])
getattr(frame, f"to_{kind}")(target, index=False)
"""


def table(rng, n):
    x, y = rng.random((2, n)).round(8)
    return pd.DataFrame(
        {"id": rng.permutation(n), "x": x, "y": y, "kind": rng.choice(["bus", "tram"], n)}
    )


def prepared(kind, code, frame, factor):
    source, target, eps = f"in.{kind}", f"out.{kind}", str(factor * (3.2 / len(frame)) ** 0.5)
    getattr(frame, f"to_{kind}")(source, index=False)
    read = getattr(pd, f"read_{kind}")
    Path(target).unlink(missing_ok=True)

    def call():
        subprocess.run(
            [sys.executable, "-c", NOTE_PEAK + code, source, target, eps],
            check=True,
            capture_output=True,
        )
        return lambda: (read(target)["cluster"].to_numpy(), int(Path("peak").read_text()) / 1000)

    return call


JOBS = [
    Job(
        f"{kind}, {n:,} rows",
        partial(table, n=n),
        {OURS: partial(prepared, kind, COMMAND), "script": partial(prepared, kind, SCRIPT)},
        "script",
    )
    for kind, n in [("csv", 1000), ("csv", 5_000_000), ("parquet", 1000), ("parquet", 1_000_000)]
]
