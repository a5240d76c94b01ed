"""Our use of Numba beside other people's."""

import collections

import numba

import densescan
from densescan.runtime.jit import compiler
from tests.support.processes import python


def test_a_disabled_compiler_is_named():
    code = """
import densescan
for call in (densescan.DBSCAN().fit, densescan.HDBSCAN(2).fit, densescan.StreamingDBSCAN().insert):
    try:
        call([[0.0], [1.0], [2.0]])
    except OSError as error:
        print("NUMBA_DISABLE_JIT" in str(error))
"""
    assert python(code, NUMBA_DISABLE_JIT="1").split() == ["True"] * 3


def test_other_peoples_named_tuples_keep_their_fields():
    assert densescan.HDBSCAN(2).fit_predict([[0], [0], [9], [9]]).tolist() == [0, 0, 1, 1]
    names = sorted(compiler._METHOD_NAMES)
    assert {"candidates", "offer", "add", "bracket"} < set(names)
    read = numba.njit(eval(f"lambda given: ({', '.join(f'given.{name}' for name in names)})"))
    theirs = collections.namedtuple("Theirs", names)
    for values in (range(len(names)), [0.5, *range(1, len(names))]):
        assert read(theirs(*values)) == tuple(values)
