"""Stories on a timeline, as a page without scripts. Users' text is escaped."""

from html import escape
from pathlib import Path

import numpy as np

from densescan.runtime.arrays import Array, Int64s
from densescan.runtime.files import atomic_write
from densescan.stories.story import Story

_MOST_STORIES = 300
_MOST_LISTED = 30
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { margin: 24px auto; max-width: 1200px; font: 14px/1.45 system-ui; color: #1d2329; }
.row { display: grid; grid-template-columns: 1fr 5em 40%; gap: 14px; padding: 4px 8px; }
summary { cursor: pointer; border-top: 1px solid #dde1e5; overflow-wrap: anywhere; }
summary:hover { background: #f1f4f7; }
.count { text-align: right; }
.axis { display: flex; justify-content: space-between; }
svg { width: 100%; height: 18px; overflow: visible; fill: #1f6fb2; stroke: #b8cde0; }
circle { stroke: none; opacity: .5; }
</style>"""


def _shown(time: object) -> str:
    return (
        str(time.astype("M8[m]")).replace("T", " ")
        if isinstance(time, np.datetime64)
        else str(time)
    )


def _entry(story: Story, texts: list[str], places: Array) -> str:
    dots = "".join(f'<circle cx="{at}%" cy="9" r="4"/>' for at in np.unique(places.round(1)))
    line = f'<line x1="{places.min():.1f}%" x2="{places.max():.1f}%" y1="9" y2="9"/>'
    listed = "".join(f"<li>{escape(text)}" for text in list(dict.fromkeys(texts))[:_MOST_LISTED])
    return (
        f'<details><summary class="row"><span>{escape(story.headline)}</span><span class="count">'
        f"{story.articles:,}</span><svg>{line}{dots}</svg></summary><ul>{listed}</ul></details>"
    )


def write_timeline(
    path: Path,
    lines: list[str],
    stories: list[Story],
    texts: list[str],
    labels: Int64s,
    times: Array | None,
) -> None:
    """The first line is the title. Without times, articles are placed by row."""
    moments = np.arange(1, len(texts) + 1) if times is None else times
    gaps = (moments - moments.min()).astype(float)
    places = 100 * gaps / (gaps.max() or 1)
    ends = (
        f"<span>{'row ' if times is None else ''}{_shown(end)}</span>"
        for end in (moments.min(), moments.max())
    )
    if len(stories) > _MOST_STORIES:
        lines = [*lines, f"The {_MOST_STORIES} largest stories are shown."]
    shown = [(story, np.flatnonzero(labels == story.id)) for story in stories[:_MOST_STORIES]]
    shown.sort(key=lambda pair: places[pair[1]].min())
    parts = [
        f"{_HEAD}<title>{escape(lines[0])}</title><h1>{escape(lines[0])}</h1>",
        *(f"<p>{escape(line)}</p>" for line in lines[1:]),
        '<div class="row"><b>Story</b><b class="count">Articles</b>',
        f'<b class="axis">{"".join(ends)}</b></div>',
        *(_entry(story, [texts[row] for row in rows], places[rows]) for story, rows in shown),
    ]
    with atomic_write(path) as file:
        file.write("\n".join(parts).encode(errors="replace"))
