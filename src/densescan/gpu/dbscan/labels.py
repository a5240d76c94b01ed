"""From sets of cores to labels: find each cluster's representative, then number the clusters."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import NO_CLUSTER, Block, Pointer, launch, own_items, programs
from densescan.gpu.union_find import PER_PROGRAM, find

_ROWS = tl.constexpr(1024)  # For each program.
_ONE_CLUSTER = tl.constexpr(2**32)  # A rank counts clusters in its upper half, cores in its lower.


class Roles(NamedTuple):
    clusters: Tensor  # [row]: the representative of its cluster, or NO_CLUSTER
    core: Tensor  # [row]


class Labelled(NamedTuple):
    labels: Tensor
    core_rows: Tensor
    other_rows: Tensor


@triton.jit(do_not_specialize=["n_rows"])
def _find_first_rows(parents: Pointer, order: Pointer, clusters: Pointer, n_rows: Block) -> None:
    at = own_items(2 * PER_PROGRAM)
    root = find(parents, tl.load(parents + at, at < n_rows, NO_CLUSTER))
    core = root != NO_CLUSTER
    tl.store(parents + at, root, core)
    row = tl.load(order + at, core, NO_CLUSTER).to(tl.int32)
    # Most of a program's points share a root. Only their smallest row is offered to it, or all
    # programs would queue at the root of a large cluster.
    common = root == tl.min(root)
    useful = core & (~common | (row == tl.min(tl.where(common, row, NO_CLUSTER))))
    tl.atomic_min(clusters + root, row, row < tl.load(clusters + root, useful, 0), sem="relaxed")


@triton.jit(do_not_specialize=["n_rows"])
def _copy_from_roots(roots: Pointer, clusters: Pointer, n_rows: Block) -> None:
    at = own_items(_ROWS)
    root = tl.load(roots + at, at < n_rows, NO_CLUSTER)
    tl.store(clusters + at, tl.load(clusters + root, root < at), root < at)


def find_representatives(parents: Tensor, order: Tensor) -> Tensor:
    """By position: the smallest row in each core point's set, or NO_CLUSTER."""
    clusters, n_rows = torch.full_like(parents, NO_CLUSTER.value), len(order)
    grid = (programs(n_rows, 2 * PER_PROGRAM.value),)
    launch(_find_first_rows, grid, parents, order, clusters, n_rows, num_warps=1)
    launch(_copy_from_roots, (programs(n_rows, _ROWS),), parents, clusters, n_rows)
    return clusters


@triton.jit(do_not_specialize=["n_rows"])
def _fill_roles(
    roles: Roles, clusters: Pointer, parents: Pointer, order: Pointer, n_rows: Block
) -> None:
    at = own_items(_ROWS)
    row = tl.load(order + at, at < n_rows)
    tl.store(roles.clusters + row, tl.load(clusters + at, at < n_rows), at < n_rows)
    tl.store(roles.core + row, tl.load(parents + at, at < n_rows) != NO_CLUSTER, at < n_rows)


def roles_by_row(clusters: Tensor, parents: Tensor, order: Tensor) -> Roles:
    n_rows = len(order)
    roles = Roles(clusters.new_empty(n_rows), clusters.new_empty(n_rows, dtype=torch.bool))
    launch(_fill_roles, (programs(n_rows, _ROWS),), roles, clusters, parents, order, n_rows)
    return roles


@triton.jit(do_not_specialize=["n_rows"])
def _flag_rows(roles: Roles, flags: Pointer, n_rows: Block) -> None:
    row = own_items(_ROWS)
    is_first = tl.load(roles.clusters + row, row < n_rows) == row
    core = tl.load(roles.core + row, row < n_rows)
    tl.store(flags + row, is_first.to(tl.int64) * _ONE_CLUSTER + core.to(tl.int64), row < n_rows)


@triton.jit(do_not_specialize=["n_rows"])
def _label_rows(roles: Roles, ranks: Pointer, out: Labelled, n_rows: Block) -> None:
    row = own_items(_ROWS)
    real = row < n_rows
    cluster = tl.load(roles.clusters + row, real, NO_CLUSTER)
    core = tl.load(roles.core + row, real, 0)
    label = tl.load(ranks + cluster, cluster != NO_CLUSTER, 0) // _ONE_CLUSTER - 1
    tl.store(out.labels + row, label, real)
    n_cores = tl.load(ranks + row, real, 0) % _ONE_CLUSTER
    tl.store(out.core_rows + n_cores - 1, row, real & core)
    tl.store(out.other_rows + row - n_cores, row, real & ~core)


def number_clusters(roles: Roles) -> Labelled:
    n_rows = len(roles.clusters)
    ranks, grid = roles.clusters.new_empty(n_rows, dtype=torch.int64), (programs(n_rows, _ROWS),)
    launch(_flag_rows, grid, roles, ranks, n_rows)
    n_cores = int(ranks.cumsum_(0)[-1]) % _ONE_CLUSTER.value
    out = Labelled(*(ranks.new_empty(size) for size in (n_rows, n_cores, n_rows - n_cores)))
    launch(_label_rows, grid, roles, ranks, out, n_rows)
    return out
