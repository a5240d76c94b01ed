"""The tables and arrays that users pass, told apart without importing their libraries."""

import functools
from typing import Any

# A method that only a query or a reader has, and the call that gives its rows.
_QUERIES = {
    "fetchnumpy": "to_arrow_table()",  # DuckDB
    "toPandas": "toPandas()",  # Spark
    "sink_parquet": "collect()",  # Polars
    "read_all": "read_all()",  # Arrow's readers
    "count_rows": "to_table()",  # Arrow's data sets
    "to_pyarrow_batches": "to_pyarrow()",  # Ibis
}


@functools.lru_cache(64)
def _conversion(kind: type) -> str | None:
    return next((call for method, call in _QUERIES.items() if hasattr(kind, method)), None)


def check_not_lazy(name: str, values: object) -> None:
    kind: Any = type(values)
    if call := _conversion(kind):
        raise NotAnArray(
            f"{name} is a {kind.__name__}, which does not hold its rows yet. "
            f"Convert it first, with {name}.{call}."
        )


class NotAnArray(ValueError, TypeError):
    """A container that cannot be read. It is caught as either built-in type."""


def not_an_array(name: str, values: object) -> NotAnArray:
    return NotAnArray(
        f"{name} is of type {type(values).__name__}. Convert it to a list, a NumPy array, or a "
        "pandas, Polars or Arrow table, with an entry for each row."
    )


def is_typed_column(values: object) -> bool:
    """Whether it is from Arrow, pandas or Polars, whose types NumPy might lose."""
    return type(values).__module__.partition(".")[0] in ("pyarrow", "pandas", "polars")


def column_names(table: Any, name: str = "X") -> list[Any] | None:
    """Of a pandas, Polars, Arrow or Dask table. None for anything else."""
    check_not_lazy(name, table)
    for attribute in ("column_names", "columns"):
        if hasattr(type(table), attribute):
            return list(getattr(table, attribute))
    return None


def coordinate_names(points: Any, name: str) -> list[Any] | None:
    """The names of a table's columns, or of the entries of one row of a pandas table."""
    is_row = hasattr(type(points), "iloc") and points.ndim == 1
    return list(points.index) if is_row else column_names(points, name)


def text_names(names: list[Any] | None) -> list[str] | None:
    """The names if all are text. Others, such as pandas' 0 and 1, are only positions."""
    return names if names and all(isinstance(name, str) for name in names) else None


def places_by_name(names: list[str] | None, wanted: list[str] | None) -> list[int] | None:
    """Where each of `wanted` is among `names`, if they are the same names in another order."""
    if not names or not wanted or names == wanted or sorted(set(names)) != sorted(wanted):
        return None
    places = {name: at for at, name in enumerate(names)}
    return [places[name] for name in wanted] if len(places) == len(names) else None


def select_columns(table: Any, names: list[Any]) -> Any:
    return table.select(names) if hasattr(type(table), "column_names") else table[names]


def table_columns(table: Any, name: str) -> list[Any] | None:
    """The columns of a table, each with its own type. None for anything else."""
    names = column_names(table, name)
    if names is None:
        return None
    if hasattr(table, "iloc"):  # Its names may repeat.
        return [table.iloc[:, at] for at in range(len(names))]
    return list(table.columns) if hasattr(table, "column_names") else [table[n] for n in names]
