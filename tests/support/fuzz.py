"""Feeds mutated tables and model files to densescan, under a cap on memory and on time.

    python tests/support/fuzz.py SECONDS [SEED]

Anything but success or a one-line error is a fault. Its input is kept, and the exit status is 1.
"""

import contextlib
import faulthandler
import io
import json
import os
import random
import re
import resource
import shutil
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import densescan
from densescan.cli.main import main

GIGABYTES, SECONDS_EACH = 4, 60  # The first case of a kind may compile.
CLUSTER = "cluster {} --eps 0.3 --columns x,y,z"
TABLES = {
    "csv": f"{CLUSTER} --time t --within 9h --by kind --weight w",
    "tsv.gz": "eps {} --columns x,y",
    "xlsx": CLUSTER,
    "parquet": f"{CLUSTER} --time t --within 9h --by kind",
    "jsonl": f"{CLUSTER} --weight w --skip-invalid",
    "geojson": "cluster {} --eps 30km",
    "npy": "cluster {} --eps 0.3",
    "las": CLUSTER,
    "laz": CLUSTER,
}
OUTPUTS = ["csv", "parquet", "jsonl", "geojson", "npy", "laz"]
ODD_VALUES = [None, True, -1, 0, 1, 2**31, 2**63, 10**400, 1e308, -0.5, float("nan"), "", "cosine"]
ODD_VALUES += ["auto", "precomputed", "geo", "M8[ns]", [], [[]], [1, 2], {}, {"w": [1]}]
ODD_BYTES = [b"", b"\0", b"\xff" * 4, b"\xff\xff\xff\x7f", b'"', b"\n", b",", b"[" * 2000, b"1e999"]
ODD_BYTES += [b"nan", b"null", b"-", b"9" * 30, b"\\ud800", b"{}", b"\xef\xbb\xbf", b"\r"]


def command(line):
    """The exit status and standard error."""
    errors = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(errors):
        return main(line.split()), errors.getvalue()


def write_seeds():
    rng = np.random.default_rng(0)
    X, times = rng.random((70, 3)).round(3), pd.date_range("2025-01-01", periods=70, freq="h")
    frame = pd.DataFrame(X, columns=list("xyz"))
    frame = frame.assign(t=times, kind=rng.choice(["a", "b"], 70), w=rng.integers(1, 4, 70))
    frame.to_csv("seed.csv", index=False)
    frame.to_excel("seed.xlsx", index=False)
    frame.to_parquet("seed.parquet", compression=None)
    np.save("seed.npy", X)
    for ending in ("geojson", "las", "laz"):
        assert command(f"cluster seed.npy --eps 0.3 -o seed.{ending}")[0] == 0
    frame.to_csv("seed.tsv.gz", sep="\t", index=False)
    frame.to_json("seed.jsonl", orient="records", lines=True, date_format="iso")
    assert command(f"{TABLES['csv'].format('seed.csv')} --pca 2 --save sides.model")[0] == 0
    densescan.DBSCAN(0.3).fit(X).save("plain.model", keep_rows=True)
    densescan.DBSCAN(0.1, metric="cosine").fit(csr_array(np.eye(70) + np.eye(70, k=1))).save(
        "sparse.model"
    )
    densescan.HDBSCAN().fit(X).save("hierarchy.model")
    densescan.StreamingDBSCAN(0.3, max_age=99).fit(X, times=np.arange(70)).save("stream.model")


def mutated_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        near_an_end = rng.choice([-1, 1]) * rng.randrange(400)  # Where the headers are.
        at = rng.choice([near_an_end, rng.randrange(2**30)]) % (len(data) + 1)
        piece = rng.choice([rng.randbytes(1), rng.choice(ODD_BYTES)])
        data[at : at + rng.choice([len(piece), len(piece), len(piece), 0, 20, len(data)])] = piece
    return bytes(data)


def mutate_json(rng, value):
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(value[key], dict | list) and value[key] and rng.random() < 0.8:
        mutate_json(rng, value[key])
    elif rng.random() < 0.1:
        del value[key]
    else:
        value[key] = rng.choice(ODD_VALUES)


def mutated_array(rng, data):
    array, file = np.load(io.BytesIO(data)), io.BytesIO()
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        if array.size and rng.random() < 0.6:
            odd = rng.choice([-1, -2, 0, 1, 69, 70, 2**31 - 1, 2**62, 1e308, np.nan, np.inf])
            array.flat[rng.randrange(array.size)] = np.array(odd).astype(array.dtype)
        else:
            other_type = array.astype(rng.choice(["f4", "f8", "i4", "i8", "?"]))
            array = rng.choice([array.ravel()[:-1], array[None], array.T, array * 0, other_type])
    np.save(file, array)
    return file.getvalue()


def mutated_zip(rng, data):
    """With right checksums, so that the damage gets past the zip's own checks."""
    archive, file = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    members = {name: archive.read(name) for name in archive.namelist()}
    name = rng.choice([*members, *[n for n in members if n.endswith(("json", "sheet1.xml"))] * 6])
    if name.endswith(".json"):
        mutate_json(rng, header := json.loads(members[name]))
        members[name] = json.dumps(header).encode()
    elif name.endswith(".npy") and rng.random() < 0.8:
        members[name] = mutated_array(rng, members[name])
    else:
        members[name] = mutated_bytes(rng, members[name])
    with zipfile.ZipFile(file, "w") as out:
        for name, content in members.items():
            out.writestr(name, content)
    return file.getvalue()


def use_model(path):
    """A file that loads must work; only new rows that do not suit it may be refused."""
    try:
        model = densescan.load(path)
    except ValueError:
        return
    assert model.labels_.ndim == 1
    if isinstance(model, densescan.DBSCAN):
        model.summary()
        if model._model.saved_summary is None:
            model.assign_noise()
    if isinstance(model, densescan.HDBSCAN):
        model.dbscan_clustering(0.3)
    rows = np.full((3, getattr(model, "n_features_in_", 1)), 0.5)
    with contextlib.suppress(ValueError, TypeError):
        model.predict(rows)
    if isinstance(model, densescan.StreamingDBSCAN):
        with contextlib.suppress(ValueError, TypeError):
            model.insert(rows, [120] * 3)
        model.remove(model.ids_[:5])
    model.save("again")


def try_case(rng, seed):
    data, case = seed.read_bytes(), Path(f"case.{seed.name.partition('.')[2]}")
    inside = seed.suffix in (".model", ".xlsx") and rng.random() < 0.9
    case.write_bytes((mutated_zip if inside else mutated_bytes)(rng, data))
    if seed.suffix == ".model":
        with warnings.catch_warnings(action="ignore"):
            use_model(case)
        line = f"predict {case} seed.csv"
    else:
        line = f"{TABLES[case.name.removeprefix('case.')].format(case)}"
        line += f" -o out.{rng.choice(OUTPUTS)}" * line.startswith("cluster")
    status, errors = command(line)
    last = errors.splitlines()[-1] if status else ""
    assert status == 0 or last.startswith("densescan: error:"), errors
    assert not re.search("out of memory|allocate", last), errors


def fuzz(seconds, rng):
    write_seeds()
    seeds = sorted([*Path().glob("seed.*"), *Path().glob("*.model")])
    resource.setrlimit(resource.RLIMIT_DATA, (GIGABYTES * 2**30, resource.RLIM_INFINITY))
    deadline, cases, faults = time.monotonic() + seconds, 0, set()
    while cases < 100 * len(seeds) or time.monotonic() < deadline:
        seed, cases = seeds[cases % len(seeds)], cases + 1
        faulthandler.dump_traceback_later(SECONDS_EACH, exit=True, file=sys.__stderr__)
        try:
            try_case(rng, seed)
        except BaseException as error:  # Rust's panics are no Exception.
            if isinstance(error, KeyboardInterrupt):
                raise
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (fault := (seed.name, place.filename, place.lineno)) not in faults:
                faults.add(fault)
                ending = seed.name.partition(".")[2]
                print(shutil.copy(f"case.{ending}", f"fault{cases}.{ending}"), flush=True)
                traceback.print_exc(-4)
    faulthandler.cancel_dump_traceback_later()
    print(f"{cases:,} cases, {len(faults)} faults")
    return bool(faults)


if __name__ == "__main__":
    faulthandler.enable()
    os.chdir(folder := tempfile.mkdtemp(prefix="densescan-fuzz-"))
    print(f"Working in {folder}", flush=True)
    if fuzz(float(sys.argv[1]), random.Random(int(sys.argv[2]) if sys.argv[2:] else 0)):
        sys.exit(1)
    shutil.rmtree(folder)
