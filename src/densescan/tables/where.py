"""`--where`: comparisons of columns with values, joined by and, or and not. Nothing is executed."""

import ast
import datetime
import functools
import operator
import re
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from densescan.runtime.arrays import Array
from densescan.tables.columns import find_column
from densescan.tables.parsing.cells import tidy_text
from densescan.tables.parsing.dates import parse_times
from densescan.tables.parsing.numbers import parse_numbers
from densescan.tables.source import Reading, Source

_COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|[<>!=]=|<>|=|\b[^\W\d]\w*""")
_HELP = "Write a condition such as \"z > 435 and `Stop type` in ('bus', 'tram')\"."


def _kind_of(literal: object, ordering: bool) -> str:
    if isinstance(literal, str) and re.match(r"\d{4}-\d\d-\d\d", literal):
        return "time"
    if ordering and isinstance(literal, str) and not re.fullmatch(r"-?\d+\.?\d*", literal):
        raise ValueError(
            f"--where orders only numbers, and dates such as '2025-03-14', not {literal!r}."
        )
    long_id = isinstance(literal, int) and literal >= 2**53  # A float would round it.
    return "text" if not ordering and (isinstance(literal, str | bool) or long_id) else "number"


def _literal(value: Any, kind: str) -> Any:
    if kind == "text":
        text = str(value).lower() if isinstance(value, bool) else str(value)
        return tidy_text(pa.array([text]))[0].as_py() or ""
    if kind == "number":
        return float(value)
    moment = datetime.datetime.fromisoformat(value)
    return np.datetime64(moment.replace(tzinfo=None) - (moment.utcoffset() or datetime.timedelta()))


class _Condition:
    def __init__(self, source: Source, reading: Reading, beside: list[str]) -> None:
        self._source, self._reading, self._beside = source, reading, beside
        self._names: list[str] = []
        self.bad: dict[str, Array] = {}

    def as_python(self, match: re.Match[str]) -> str:
        token = match[0]
        if token.lower() in ("and", "or", "not", "in"):
            return token.lower()
        if token.lower() in ("true", "false"):
            return token.title()
        if token[0] in "<>!=":
            return {"=": "==", "<>": "!="}.get(token, token)
        if token[0] == "'" or (token[0] == '"' and token[1:-1] not in self._source.names):
            return repr(token[1:-1])
        self._names.append(find_column(self._source, token.strip('`"')))
        return f"_{len(self._names) - 1}"

    def _operand(self, node: ast.expr, kind: str, literal: Any) -> tuple[Any, Any]:
        """Its values, and where it has one."""
        if not isinstance(node, ast.Name):
            return _literal(ast.literal_eval(node), kind), True
        name = self._names[int(node.id[1:])]
        if kind == "text":
            cells = tidy_text(self._source.table[name])
            cells = compute.utf8_lower(cells) if isinstance(literal, bool) else cells  # As TRUE.
            return np.asarray(cells.fill_null("")), True
        if kind == "time":
            parsed, in_utc = parse_times(self._source, [name], self._reading, dated=True)
            if datetime.datetime.fromisoformat(literal).tzinfo and not in_utc:
                raise ValueError(f"--where gives a time zone, but column {name!r} has none.")
        else:
            parsed = parse_numbers(self._source, name, self._reading, self._beside)
        self.bad[name] = parsed.bad
        return parsed.values, ~(parsed.blank | parsed.bad)

    def _compare(self, left: ast.expr, how: ast.cmpop, right: ast.expr) -> Array:
        if isinstance(how, ast.In | ast.NotIn):
            inside, options = isinstance(how, ast.In), getattr(right, "elts", [right])
            each = [
                self._compare(left, ast.Eq() if inside else ast.NotEq(), option)
                for option in options
            ]
            return functools.reduce(operator.or_ if inside else operator.and_, each)
        literal = next((side.value for side in (left, right) if isinstance(side, ast.Constant)), 0)
        kind = _kind_of(literal, ordering=not isinstance(how, ast.Eq | ast.NotEq))
        (a, has_a), (b, has_b) = (self._operand(side, kind, literal) for side in (left, right))
        return _COMPARISONS[type(how)](a, b) & has_a & has_b

    def holds(self, node: ast.expr) -> Array:
        if isinstance(node, ast.BoolOp):
            join = operator.and_ if isinstance(node.op, ast.And) else operator.or_
            return functools.reduce(join, map(self.holds, node.values))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return np.logical_not(self.holds(node.operand))
        if not isinstance(node, ast.Compare):
            raise SyntaxError
        lefts = [node.left, *node.comparators]
        return functools.reduce(
            operator.and_, map(self._compare, lefts, node.ops, node.comparators)
        )


def rows_where(
    source: Source, text: str, reading: Reading, beside: list[str]
) -> tuple[Array, dict[str, Array]]:
    """Which rows meet the condition, and by column the cells that could not be read."""
    condition = _Condition(source, reading, beside)
    try:
        tree = ast.parse(_TOKEN.sub(condition.as_python, text).strip(), mode="eval")
        if any(
            isinstance(node, ast.BinOp | ast.Call | ast.Attribute | ast.Subscript)
            for node in ast.walk(tree)
        ):
            raise SyntaxError
        return np.broadcast_to(condition.holds(tree.body), source.n_rows), condition.bad
    except (SyntaxError, TypeError, KeyError):
        raise ValueError(f"--where {text!r} is not understood. {_HELP}") from None
