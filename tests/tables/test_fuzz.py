"""A short, seeded run of the fuzzer."""

import subprocess
import sys

import pytest

from tests.support.paths import SCRIPTS


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_damaged_files_give_clean_errors():
    script = SCRIPTS / "fuzz.py"
    result = subprocess.run([sys.executable, script, "0"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr[-3000:]
    assert result.stdout.endswith(" 0 faults\n")
