"""What a search asks of the visitor that it reports to."""

from typing import Protocol

from densescan.runtime.lanes import Vector


class Visitor(Protocol):
    """A NamedTuple with `@compiled_methods`.

    Points go by position in the index: lane l of leaf f is position `f * LANES + l`. `leaf` is
    the query leaf, which one thread owns during a call, and `lanes` is a mask of its points.
    """

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        """The queries that still have a use for this node of the targets."""

    def take_node(self, leaf: int, lanes: int, node: int) -> bool:
        """Every point of the node is near these queries. False asks for its blocks anyway."""

    def candidates(self, query: int, target_leaf: int) -> int:
        """A mask of the targets that matter enough to this query to settle an unsure pair."""

    def take_block(self, leaf: int, lanes: int, target_leaf: int, near: Vector) -> None:
        """Each lane of `near` is the mask of that query's neighbours; it is 0 outside `lanes`."""
