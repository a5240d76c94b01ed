"""The jobs that can be done with a query's neighbours, and the one number that each keeps."""

import triton.language as tl

COUNT = tl.constexpr(0)  # The neighbours so far, until they are `enough`.
WEIGH = tl.constexpr(1)  # Likewise their weight.
LOWEST = tl.constexpr(2)  # The lowest cluster among the neighbours, other than the query's own.
LINK = tl.constexpr(3)  # A member of the query's set, with which each neighbour's is united.
CLOSEST = tl.constexpr(4)  # A scaled radius that holds a target, as small as the filter can tell.
LIST = tl.constexpr(5)  # Nothing: the pairs go into a buffer.
