"""From sets of cores to names, which are first rows, and from names to the textbook's labels."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import NO_NAME, Block, Pointer, launch, own_items, programs
from densescan.gpu.union_find import PER_PROGRAM, find

_ROWS = tl.constexpr(1024)  # For each program.
_ONE_CLUSTER = tl.constexpr(2**32)  # A rank counts clusters in its upper half, cores in its lower.


class Roles(NamedTuple):
    names: Tensor  # [row]: the smallest core row of its cluster, or NO_NAME
    core: Tensor  # [row]


class Labelled(NamedTuple):
    labels: Tensor
    core_rows: Tensor
    other_rows: Tensor


@triton.jit(do_not_specialize=["n_rows"])
def _name_roots(parents: Pointer, order: Pointer, names: Pointer, n_rows: Block) -> None:
    at = own_items(2 * PER_PROGRAM)
    root = find(parents, tl.load(parents + at, at < n_rows, NO_NAME))
    core = root != NO_NAME
    tl.store(parents + at, root, core)
    row = tl.load(order + at, core, NO_NAME).to(tl.int32)
    # Most of a program's points share one root, and all programs would queue at a large one.
    common = root == tl.min(root)
    useful = core & (~common | (row == tl.min(tl.where(common, row, NO_NAME))))
    tl.atomic_min(names + root, row, row < tl.load(names + root, useful, 0), sem="relaxed")


@triton.jit(do_not_specialize=["n_rows"])
def _copy_root_names(roots: Pointer, names: Pointer, n_rows: Block) -> None:
    at = own_items(_ROWS)
    root = tl.load(roots + at, at < n_rows, NO_NAME)
    tl.store(names + at, tl.load(names + root, root < at), root < at)


def name_cores(parents: Tensor, order: Tensor) -> Tensor:
    """By position: the first row in each core's set, or NO_NAME."""
    names, n_rows = torch.full_like(parents, NO_NAME.value), len(order)
    grid = (programs(n_rows, 2 * PER_PROGRAM.value),)
    launch(_name_roots, grid, parents, order, names, n_rows, num_warps=1)
    launch(_copy_root_names, (programs(n_rows, _ROWS),), parents, names, n_rows)
    return names


@triton.jit(do_not_specialize=["n_rows"])
def _fill_roles(
    roles: Roles, names: Pointer, parents: Pointer, order: Pointer, n_rows: Block
) -> None:
    at = own_items(_ROWS)
    row = tl.load(order + at, at < n_rows)
    tl.store(roles.names + row, tl.load(names + at, at < n_rows), at < n_rows)
    tl.store(roles.core + row, tl.load(parents + at, at < n_rows) != NO_NAME, at < n_rows)


def roles_by_row(names: Tensor, parents: Tensor, order: Tensor) -> Roles:
    n_rows = len(order)
    roles = Roles(names.new_empty(n_rows), names.new_empty(n_rows, dtype=torch.bool))
    launch(_fill_roles, (programs(n_rows, _ROWS),), roles, names, parents, order, n_rows)
    return roles


@triton.jit(do_not_specialize=["n_rows"])
def _flag_rows(roles: Roles, flags: Pointer, n_rows: Block) -> None:
    row = own_items(_ROWS)
    is_first = tl.load(roles.names + row, row < n_rows) == row
    core = tl.load(roles.core + row, row < n_rows)
    tl.store(flags + row, is_first.to(tl.int64) * _ONE_CLUSTER + core.to(tl.int64), row < n_rows)


@triton.jit(do_not_specialize=["n_rows"])
def _label_rows(roles: Roles, ranks: Pointer, out: Labelled, n_rows: Block) -> None:
    row = own_items(_ROWS)
    real = row < n_rows
    name, core = tl.load(roles.names + row, real, NO_NAME), tl.load(roles.core + row, real, 0)
    tl.store(out.labels + row, tl.load(ranks + name, name != NO_NAME, 0) // _ONE_CLUSTER - 1, real)
    n_cores = tl.load(ranks + row, real, 0) % _ONE_CLUSTER
    tl.store(out.core_rows + n_cores - 1, row, real & core)
    tl.store(out.other_rows + row - n_cores, row, real & ~core)


def number_clusters(roles: Roles) -> Labelled:
    n_rows = len(roles.names)
    ranks, grid = roles.names.new_empty(n_rows, dtype=torch.int64), (programs(n_rows, _ROWS),)
    launch(_flag_rows, grid, roles, ranks, n_rows)
    n_cores = int(ranks.cumsum_(0)[-1]) % _ONE_CLUSTER.value
    out = Labelled(*(ranks.new_empty(size) for size in (n_rows, n_cores, n_rows - n_cores)))
    launch(_label_rows, grid, roles, ranks, out, n_rows)
    return out
