"""The versioned state of a model or a stream, as docs/reference.md describes it."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from densescan import __version__, _new
from densescan.engine.dbscan import saving as dbscan
from densescan.engine.dbscan.model import DbscanModel
from densescan.engine.hdbscan import saving as hdbscan
from densescan.engine.hdbscan.model import HdbscanModel
from densescan.engine.packing import require
from densescan.engine.streams.stream import Stream
from densescan.inputs.parameters import boolean
from densescan.runtime.archive import read_archive, write_archive

KIND, VERSION = "densescan model", 2
Saved = DbscanModel | HdbscanModel | Stream


def pack(saved: Saved, keep_rows: bool) -> dict[str, Any]:
    """As arrays and plain Python values. Only DBSCAN can leave rows out."""
    header = {"format": KIND, "version": VERSION, "written_by": __version__}
    if isinstance(saved, DbscanModel):
        return header | dbscan.pack(saved, keep_rows)
    return header | (hdbscan.pack(saved) if isinstance(saved, HdbscanModel) else saved.content())


def unpack(content: dict[str, Any]) -> Any:
    if content["version"] > VERSION:
        raise ValueError(f"This was saved by densescan {content['written_by']}. Upgrade densescan.")
    methods = {"dbscan": dbscan.unpack, "hdbscan": hdbscan.unpack, "stream": Stream.resume}
    return methods[content["method"]](content)


class Pickled:
    """A pickle of this holds the state that a file would, and none of our inner classes."""

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self)
        if not kind.__module__.startswith("densescan."):  # A user's subclass.
            return object.__new__, (kind,), self.__getstate__()
        public = (
            "densescan.stories" if kind.__module__.startswith("densescan.stories") else "densescan"
        )
        return _new, (f"{public}:{kind.__name__}",), self.__getstate__()


def save_file(
    path: str | os.PathLike[str], saved: Saved, features: dict[str, Any], keep_rows: bool = False
) -> None:
    """`features` says which columns X, the times and the groups came from."""
    if saved.settings.metric.runs_python:
        raise TypeError(
            "A model file holds no code, so a callable metric cannot be saved. Use pickle."
        )
    write_archive(path, pack(saved, boolean("keep_rows", keep_rows)) | {"features": features})


@contextlib.contextmanager
def naming_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise ValueError(f"{path} is a damaged {KIND}: {error}") from None


def load_file(path: str | os.PathLike[str]) -> tuple[Saved, dict[str, Any]]:
    content = read_archive(path, KIND, VERSION)
    with naming_damage(path):
        saved, features = unpack(content), dict(content["features"])
        time = [features.get("time") or ""]
        for names in (features.get("names", []), features.get("by") or [], time):
            require(type(names) is list and set(map(type, names)) <= {str}, "column names")
    return saved, features
