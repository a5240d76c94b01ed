"""`densescan stories`: group a file's articles by the event that they tell of."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from densescan.cli import summary
from densescan.cli.options import Options
from densescan.cli.reading import choose_columns, extract_rows, open_source, reading_of
from densescan.report.timeline import write_timeline
from densescan.scores import agreement
from densescan.stories import Story, find_stories
from densescan.stories.embed import DEFAULT_MODEL
from densescan.stories.scale import check_distances
from densescan.tables.clusters import write_clusters
from densescan.tables.columns import find_column
from densescan.tables.extract import Extract
from densescan.tables.parsing.cells import tidy_text
from densescan.tables.roles import roles_of
from densescan.tables.write import check_destinations


def _check(options: Options) -> None:
    summary.check_streams(options)
    if options.within is not None and not options.time:
        raise ValueError("--within needs --time.")
    if options.embeddings and options.model:
        raise ValueError("Give --embeddings or --model, not both.")
    check_distances(options.eps, options.threshold)
    endings = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson")
    outputs = [(options.output, endings), (options.clusters, endings)]
    inputs = [path for path in (options.file, options.embeddings) if path]
    check_destinations(inputs, [*outputs, (options.report, (".html", ".htm"))])


def _text_column(data: Extract, name: str) -> list[Any]:
    cells = data.source.table[find_column(data.source, name)]
    return list(tidy_text(cells).take(data.rows).to_pylist())


def _embeddings(path: Path, data: Extract) -> Any:
    try:
        vectors: Any = np.lib.format.open_memmap(path, mode="r")
    except ValueError:
        raise ValueError(f"{path} is not a .npy file of numbers.") from None
    if vectors.ndim != 2 or len(vectors) != len(data.source.table):
        raise ValueError(
            f"{path} has the shape {vectors.shape}, but {data.source.name} has "
            f"{len(data.source.table):,} rows."
        )
    return vectors[data.rows]


def run(options: Options) -> None:
    _check(options)

    reading, dated = reading_of(options), isinstance(options.within, str)
    source = open_source(options, reading)
    choice = choose_columns(source, options, reading, "cosine", dated, names=[])
    data = extract_rows(source, choice, reading)
    texts = _text_column(data, options.text)
    truth = options.truth and _text_column(data, options.truth)
    found = find_stories(
        texts,
        embeddings=options.embeddings and _embeddings(options.embeddings, data),
        times=data.times,
        within=options.within,
        model=options.model or DEFAULT_MODEL,
        threshold=options.threshold,
        eps=options.eps,
        min_cluster_size=options.min_cluster_size,
    )
    labels, skipped = found.labels, sum(data.skipped.values())
    facts: dict[str, Any] = {
        "articles": len(texts),
        "stories": len(found.stories),
        "alone": int((labels < 0).sum()),
    }
    lines = ["Articles: {articles:,}; stories: {stories:,}; in no story: {alone:,}".format(**facts)]
    facts["threshold"] = found.threshold
    if found.threshold is not None:
        lines.append(f"Threshold: {found.threshold:.3g}")
    lines += summary.skipped_lines(data)
    if truth:
        facts |= agreement(
            np.array([None if name == "-1" else name for name in truth], object), labels
        )
        lines.append(
            "ARI {ari:.3f}, B-cubed F1 {b_cubed_f1:.3f} ({noise_in_agreement})".format(**facts)
        )
    names = [name for name in Story._fields if options.time or name not in ("first", "last")]
    table = pa.table({name: [getattr(story, name) for story in found.stories] for name in names})
    table = table.rename_columns(["cluster", *names[1:]])

    summary.write_output(options, data, labels, roles_of(labels, labels >= 0))
    if options.clusters:
        write_clusters(table, data, labels, 0, options.clusters)
    if options.report:
        title = Path(data.source.name).name
        times = None if data.times is None else np.asarray(data.times)
        write_timeline(options.report, [title, *lines], found.stories, texts, labels, times)
    if not options.json:
        lines += [
            "",
            *(
                f"{story.articles:6,}  {summary.printable(story.headline)[:100]}"
                for story in found.stories[:10]
            ),
        ]
    summary.print_summary(
        options, lines, facts | {"skipped": skipped}, [], table if options.json else None
    )
