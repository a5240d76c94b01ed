import gc
import os
import shutil
from importlib.util import find_spec

import pytest

from densescan.runtime import threads
from tests.support.commands import run_command

# Without a GPU, Triton's interpreter runs the kernels. It must be chosen before they are imported.
if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"

# The GPU tests also run on machines that have little more than torch.
if find_spec("hypothesis"):
    from hypothesis import HealthCheck, Phase, settings

    # Seeded by default. EXAMPLES=5000 tries that many new ones, and SHRINK=1 simplifies a failure.
    settings.register_profile(
        "densescan",
        max_examples=int(os.environ.get("EXAMPLES", "60")),
        derandomize="EXAMPLES" not in os.environ,
        deadline=None,
        report_multiple_bugs=False,
        phases=[Phase.generate] if "SHRINK" not in os.environ else list(Phase),
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("densescan")


def pytest_collection_finish():
    """Compiling makes many objects, and each full collection would scan every library again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(params=["grid", "kd_tree", "r_tree", "brute", "auto"])
def algorithm(request):
    return request.param


@pytest.fixture
def eager_threads(monkeypatch):
    """Share out even tiny jobs, so that small inputs test the parallel paths."""
    monkeypatch.setattr(threads, "_WORTH_A_THREAD", 50)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda line: run_command(line, capsys)
