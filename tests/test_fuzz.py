"""A short, seeded run of the fuzzer."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_damaged_files_give_clean_errors():
    script = Path(__file__).with_name("fuzz.py")
    result = subprocess.run([sys.executable, script, "0"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr[-3000:]
    assert result.stdout.endswith(" 0 faults\n")
