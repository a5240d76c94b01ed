"""Lists the neighbours of a few points, in a buffer of fixed size."""

from typing import Any, NamedTuple

from densescan.runtime.arrays import Array, Int64s
from densescan.runtime.compiler import inline
from densescan.runtime.lanes import ALL_LANES, LANES, Vector, lane_of
from densescan.runtime.machine import atomic_add, first_lane, lanes_in, signed
from densescan.search.visitor import range_visitor


@range_visitor
class PairVisitor(NamedTuple):
    pairs: Array  # [query position or target name, pair]
    used: Int64s  # [0]: passes the capacity when pairs were lost
    names: Int64s  # [target position]

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        return 0 if overflowed(self) else lanes

    def take_node(self, leaf: int, lanes: int, node: int) -> bool:
        return False

    def candidates(self, query: int, target_leaf: int) -> int:
        return ALL_LANES

    def take_block(self, leaf: int, lanes: int, target_leaf: int, near: Vector) -> None:
        while lanes:
            lane = first_lane(lanes)
            lanes &= lanes - 1
            targets = signed(lane_of(near, lane))
            at = atomic_add(self.used, 0, lanes_in(targets))
            while targets and at < self.pairs.shape[1]:
                self.pairs[0, at] = leaf * LANES + lane
                self.pairs[1, at] = self.names[target_leaf * LANES + first_lane(targets)]
                targets, at = targets & targets - 1, at + 1


@inline
def overflowed(visitor: Any) -> bool:
    return visitor.used[0] > visitor.pairs.shape[1]
