"""Imports optional dependencies, and says which extra to install if one is missing."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs the extra {extra!r} ({error}). In densescan's source folder, run: "
            f'pip install ".[{extra}]"'
        ) from error
