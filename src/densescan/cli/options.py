"""What the commands make of their options before they read a file."""

import argparse
import sys
from typing import Any

Options = argparse.Namespace
DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}


def tell(*lines: str) -> None:
    """Remarks go to standard error, which leaves standard output to the results."""
    for line in lines:
        print(line, file=sys.stderr)


def check_column_options(options: Options) -> None:
    if (options.lat is None) != (options.lon is None) or (options.lat and options.columns):
        raise ValueError("Give both --lat and --lon, or --columns, but not a mixture.")
    if options.lat is not None and options.lat == options.lon:
        raise ValueError("--lat and --lon name the same column.")


def stated_metric(options: Options) -> str | None:
    """None where only the file's columns can tell."""
    on_earth = options.lat is not None or isinstance(options.eps, str)
    plain = options.eps is not None or options.scale or options.pca is not None
    metric = options.metric or ("geo" if on_earth else "euclidean" if plain else None)
    if options.lat is not None and metric not in ("geo", "haversine"):
        raise ValueError(f"--lat and --lon do not go with --metric {metric}: use --columns.")
    if metric in ("geo", "haversine", "precomputed") and (options.scale or options.pca is not None):
        raise ValueError(f"--scale and --pca do not go with metric {metric}.")
    return metric


def search_options(options: Options) -> dict[str, Any]:
    """As the library's keywords."""
    chosen = {
        "algorithm": options.algorithm,
        "n_jobs": options.jobs,
        "verbose": sys.stderr.isatty(),
    }
    if options.recall is None:
        return chosen
    if options.algorithm != "ivf":
        raise ValueError("--recall needs --algorithm ivf. Other searches find every neighbour.")
    return chosen | {"recall": options.recall}


def picture_endings(options: Options) -> tuple[str, ...]:
    """Refuses now, not after the work, if matplotlib is missing."""
    if not options.plot:
        return ()
    from densescan.plot.canvas import PICTURE_ENDINGS, matplotlib

    matplotlib("figure")
    return PICTURE_ENDINGS


def rounded(eps: float) -> float:
    """Short enough to be typed again, with the same result."""
    return float(f"{eps:.3g}")


def eps_option(eps: float, metric: str) -> str:
    return f"--eps {eps:.10g}{'m' if metric == 'geo' else ''}"
