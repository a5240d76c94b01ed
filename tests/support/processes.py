"""Runs code in a new Python process."""

import os
import subprocess
import sys


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=200)
