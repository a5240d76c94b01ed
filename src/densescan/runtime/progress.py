"""A progress bar on standard error, for steps that turn out to be long."""

import contextlib
from collections.abc import Callable, Iterator

_DELAY_SECONDS = 0.5


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], object]]:
    """Gives a function to call with the share done. Without a label there is no bar."""
    if not label:
        yield lambda share: None
        return
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # Its watcher thread would outlive the job.

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with Bar(desc=label, total=1, bar_format=layout, delay=_DELAY_SECONDS, leave=False) as bar:
        yield lambda share: bar.update(min(share, 1) - bar.n)
