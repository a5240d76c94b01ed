"""The files of an embedding model, in a folder or on the Hugging Face hub."""

import json
from pathlib import Path
from typing import Any

from densescan.runtime.extras import import_extra

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"


def library(name: str) -> Any:
    return import_extra(name, "stories", "Embedding texts")


def model_file(model: str, *names: str) -> Path | None:
    """One of these files, or None if the model is known to have none of them."""
    if Path(model).is_dir():
        return next((path for name in names if (path := Path(model, name)).is_file()), None)
    if Path(model).is_absolute() or model.startswith((".", "~")):
        raise ValueError("there is no such folder.")
    cached = {
        name: library("huggingface_hub").try_to_load_from_cache(model, name) for name in names
    }
    for path in cached.values():
        if isinstance(path, str):
            return Path(path)
    for name, path in cached.items():
        # Anything but None records that the repository lacks the file.
        if path is None and (downloaded := _download(model, name)):
            return downloaded
    return None


def _download(model: str, name: str) -> Path | None:
    hub, errors = library("huggingface_hub"), library("huggingface_hub.errors")
    try:
        return Path(hub.hf_hub_download(model, name))
    except errors.LocalEntryNotFoundError as error:
        # The hub's client raises this for a failed connection, and also for a mirror's plain 404.
        response = getattr(error.__cause__, "response", None)
        if getattr(response, "status_code", None) == 404:
            return None
        raise OSError(f"{name} could not be downloaded: {error.__cause__ or error}") from None
    except errors.EntryNotFoundError:
        return None
    except Exception as error:  # Its other errors depend on its version's HTTP library.
        raise OSError(f"{name} could not be downloaded: {error}") from None


def model_settings(model: str, name: str, *, required: bool = False) -> Any:
    """The content of a JSON file, which is empty if the model does without the file."""
    if model == DEFAULT_MODEL and not Path(model).is_dir():
        return {}  # It needs no settings, so it loads offline from its network and tokenizer.
    path = model_file(model, name)
    if path is None:
        if required:
            raise ValueError(f"it lacks {name}, which its modules.json calls for.")
        return {}
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{name} is not valid JSON: {error}") from None
