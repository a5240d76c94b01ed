"""The command imports only what it needs."""

import numpy as np
import pytest

from tests.support.processes import python


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], "numba"), (["cluster", "{}", "--eps", "1"], "sklearn")],
)
def test_the_command_loads_only_what_it_needs(arguments, unwanted, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((100_000, 2)))
    arguments = [argument.format(tmp_path / "x.npy") for argument in arguments]
    code = f"""
import atexit, sys
atexit.register(lambda: print({unwanted!r} in sys.modules))
from densescan.cli.main import main
sys.exit(main({arguments!r}))
"""
    assert python(code).endswith("False\n")
