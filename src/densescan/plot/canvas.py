"""Somewhere to draw."""

from pathlib import Path
from typing import Any

from densescan.runtime.extras import import_extra
from densescan.runtime.files import atomic_write

PICTURE_ENDINGS = (".png", ".svg", ".pdf", ".jpg")
_FIGURE = {"figsize": (9, 6.5), "layout": "constrained"}


def matplotlib(module: str) -> Any:
    return import_extra(f"matplotlib.{module}", "viz", "Plotting")


def axes_or_new(ax: Any) -> Any:
    ax = matplotlib("pyplot").figure(**_FIGURE).subplots() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def offscreen_figure(**options: Any) -> Any:
    return matplotlib("figure").Figure(**_FIGURE | options)


def save_figure(figure: Any, path: Path) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=130, bbox_inches="tight")
