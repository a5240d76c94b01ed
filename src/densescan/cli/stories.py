"""`densescan stories`: group a file's articles by the event that they tell of."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from densescan.cli import options as shared
from densescan.cli.options import Options, number_or_text

if TYPE_CHECKING:
    from densescan.tables.extract import Extract


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "stories",
        help="group news articles into stories",
        description="Group articles by the event that they tell of.",
        usage="densescan stories FILE --text COLUMN [options]",
    )
    parser.set_defaults(run=run, by=None)
    add = parser.add_argument_group("stories").add_argument
    add("--text", metavar="COLUMN", required=True, help="the headlines")
    add("--time", metavar="COLUMN", help=shared.TIME_HELP)
    add("--within", type=number_or_text, metavar="SPAN", help="the longest gap, such as 3d")
    add("--embeddings", type=Path, metavar="F.npy", help="a row for each row of FILE")
    add("--model", help="a hub id or a folder (default Xenova/all-MiniLM-L6-v2)")
    add("--eps", type=float, help="the cosine distance that joins articles (default: by the data)")
    add("--min-cluster-size", type=int, default=2, metavar="N", help="of a story (default 2)")
    add("--truth", metavar="COLUMN", help="known stories, to score the result against")
    add = shared.add_output_options(parser).add_argument
    add("--clusters", type=shared.output_path, metavar="FILE", help="a row per story")
    add("--report", type=Path, metavar="FILE", help="a timeline, as .html")
    shared.add_file_options(parser)


def _check(options: Options) -> None:
    from densescan.cli.summary import check_streams
    from densescan.tables.write import check_destinations

    check_streams(options)
    if options.within is not None and not options.time:
        raise ValueError("--within needs --time.")
    if options.embeddings and options.model:
        raise ValueError("Give --embeddings or --model, not both.")
    endings = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson")
    outputs = [(options.output, endings), (options.clusters, endings)]
    inputs = [path for path in (options.file, options.embeddings) if path]
    check_destinations(inputs, [*outputs, (options.report, (".html", ".htm"))])


def _text_column(data: "Extract", name: str) -> list[Any]:
    from densescan.tables.columns import find_column
    from densescan.tables.parsing.cells import tidy_text

    cells = data.source.table[find_column(data.source, name)]
    return list(tidy_text(cells).take(data.rows).to_pylist())


def _embeddings(path: Path, data: "Extract") -> Any:
    import numpy as np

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

    import numpy as np
    import pyarrow as pa

    from densescan.cli import summary
    from densescan.cli.reading import choose_columns, extract_rows, open_source, reading_of
    from densescan.report.timeline import write_timeline
    from densescan.scores import agreement
    from densescan.stories import Story, find_stories
    from densescan.stories.embed import DEFAULT_MODEL
    from densescan.tables.clusters import write_clusters
    from densescan.tables.roles import roles_of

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
        eps=options.eps,
        min_cluster_size=options.min_cluster_size,
    )
    labels, skipped = found.labels, sum(data.skipped.values())
    facts = {
        "articles": len(texts),
        "stories": len(found.stories),
        "alone": int((labels < 0).sum()),
    }
    lines = ["Articles: {articles:,}; stories: {stories:,}; in no story: {alone:,}".format(**facts)]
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
