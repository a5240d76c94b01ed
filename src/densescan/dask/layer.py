"""Puts many tasks in one layer of a Dask graph. With `delayed`, each would copy all before it."""

import uuid
from collections.abc import Callable
from operator import getitem
from typing import Any

from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import List, Task, TaskRef


def _as_argument(value: Any) -> Any:
    if isinstance(value, Delayed):
        return TaskRef(value.key)
    return List(*map(_as_argument, value)) if isinstance(value, list) else value


def _priority(key: str) -> int:
    """Take a list apart first. If it spilled to disk, it would be read again for each item."""
    return int(key.startswith(getitem.__name__))


class Layer:
    """Collects calls as tasks, and makes one layer of them."""

    def __init__(self) -> None:
        self._name, self._tasks = uuid.uuid4().hex, dict[str, Any]()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Arguments may be results of calls, delayed inputs, or lists of those."""
        key = f"{function.__name__}-{self._name}-{len(self._tasks)}"
        self._tasks[key] = Task(key, function, *map(_as_argument, arguments))
        return TaskRef(key)

    def item(self, result: Any, at: int) -> Any:
        return self.call(getitem, result, at)

    def finish(self, results: list[Any], inputs: list[Any]) -> list[Delayed]:
        delayed_inputs = [each for each in inputs if isinstance(each, Delayed)]
        layer = MaterializedLayer(self._tasks, annotations={"priority": _priority})
        graph = HighLevelGraph.from_collections(self._name, layer, delayed_inputs)
        return [Delayed(result.key, graph, layer=self._name) for result in results]
