"""`densescan cluster` with `--scheduler` or `--workers`."""

import glob
import json
import re
import sys
import warnings
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from densescan.cli import options as shared
from densescan.cli.options import Options
from densescan.cli.reading import choose_columns, reading_of
from densescan.cli.summary import counted
from densescan.inputs.parameters import positive_integer
from densescan.tables.parsing.lists import holds_lists, usual_length
from densescan.tables.source import Source


def _check(options: Options) -> list[Path]:
    """Returns the input files."""
    if (options.scheduler is None) == (options.workers is None) or (
        options.scheduler and options.memory_limit
    ):
        raise ValueError("Give either --scheduler, or --workers with any --memory-limit.")
    if str(options.output) in ("None", "-"):
        raise ValueError("On Dask, give -o FOLDER.")
    if options.output.exists() and (options.output.is_file() or any(options.output.iterdir())):
        raise ValueError(f"{options.output} exists already. Name a new or empty folder.")
    if not options.output.parent.is_dir():
        raise ValueError(f"There is no folder {options.output.parent}.")
    if options.file.is_dir():
        paths = [
            path
            for path in options.file.rglob("*")
            if path.is_file()
            and all(name[0] not in "._" for name in path.relative_to(options.file).parts)
        ]
    else:
        paths = (
            [options.file]
            if options.file.exists()
            else list(map(Path, glob.glob(str(options.file))))
        )
    if not paths:
        raise ValueError(f"No Parquet file matches {options.file}.")
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def run(options: Options) -> None:
    paths = _check(options)

    from densescan.dask.client import local_client, remote_client
    from densescan.dask.parquet import chunks_of, cluster_files

    chunks_of(paths[0], [])
    with parquet.ParquetFile(paths[0], buffer_size=2**20, pre_buffer=False) as file:
        start = [batch for batch, _ in zip(file.iter_batches(1000), range(1), strict=False)]
        source = Source(str(paths[0]), pa.Table.from_batches(start, file.schema_arrow))
    metric = shared.stated_metric(options) or "euclidean"
    reading = reading_of(options)
    choice = choose_columns(source, options, reading, metric)
    lists = [name for name in choice.features if holds_lists(source.table[name])]
    choice = replace(choice, lengths={name: usual_length(source.table[name]) for name in lists})
    settings = {"eps": options.eps, "min_samples": options.min_samples, "metric": metric}
    if options.scheduler:
        connection = remote_client(options.scheduler)
    else:
        connection = local_client(
            positive_integer("--workers", options.workers), options.memory_limit
        )

    with connection as client:

        def compute(tasks: Any) -> Any:
            from distributed.diagnostics.progressbar import TextProgressBar

            warnings.filterwarnings("ignore", "Sending large graph")
            futures = client.compute(tasks)
            if sys.stderr.isatty():
                with redirect_stdout(sys.stderr):
                    TextProgressBar(futures, complete=True)
            return client.gather(futures)

        shared.tell(f"Reading {counted(len(paths), 'Parquet file')} on Dask")
        counts = cluster_files(paths, choice, reading, options.output, compute, **settings)
    roles = ", ".join(f"{counts[role]:,} {role}" for role in ("core", "border", "noise", "skipped"))
    print(json.dumps(counts) if options.json else f"Clusters: {counts['clusters']:,}; {roles}")
