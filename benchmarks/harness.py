"""Runs each contender of a job in a process of its own, under caps on time and memory."""

import importlib
import json
import os
import pickle
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.inputs import Real

OURS = "densescan"
_ENOUGH_SECONDS = 2
_MOST_RUNS = 21


@dataclass(frozen=True)
class Job:
    """A contender takes the input and a factor for eps, and returns the call to time."""

    name: str
    source: Callable | Real
    contenders: dict[str, Callable]
    witness: str | None = None  # The peer whose result ours is compared with.
    compare: Callable | None = None  # Describes two results' agreement; by default, equality.
    aside: tuple[str, ...] = ()  # Contenders that the speed-up leaves out.
    repeats: dict[str, int] = field(default_factory=dict)  # For calls that do the job many times.


@dataclass(frozen=True)
class Outcome:
    seconds: float | None = None
    megabytes: float | None = None
    result: object = None
    failure: str = ""


def jobs_of(suite):
    return {job.name: job for job in importlib.import_module(f"benchmarks.suites.{suite}").JOBS}


def _family(process):
    return [process, *process.children(recursive=True)]


def contend(suite, job, contender, eps_factor, folder, seconds, gigabytes):
    import psutil  # Here, because the GPU's benchmark reads the jobs on machines without it.

    request = json.dumps([suite, job.name, contender, eps_factor, str(folder)])
    # These pin OpenBLAS to an old kernel on some machines, which would slow the peers.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    with (folder / "log").open("w+") as log:
        child = psutil.Popen(
            [sys.executable, "-m", __name__, request], env=environment, stdout=log, stderr=log
        )
        deadline, failure = time.monotonic() + seconds, ""
        while not failure:
            try:
                child.wait(0.25)
                break
            except (psutil.TimeoutExpired, subprocess.TimeoutExpired):
                if time.monotonic() > deadline:
                    failure = f"over {seconds:g} s"
                elif child.memory_info().rss > gigabytes * 1e9:
                    failure = f"over {gigabytes:g} GB"
        if failure:
            for process in _family(child):
                process.kill()
            child.wait()
            return Outcome(failure=failure)
        if child.returncode:
            log.seek(0)
            print(f"{job.name}, {contender}: {log.read()[-400:]}", file=sys.stderr)
            return Outcome(failure="failed")
    seconds, *rest = pickle.loads((folder / "outcome").read_bytes())
    return Outcome(seconds / job.repeats.get(contender, 1), *rest)


def _kilobytes(name):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name))


def _time_and_peak(call):
    """Seconds, megabytes gained at the peak (on Linux), and the result."""
    on_linux = sys.platform == "linux"
    if on_linux:
        import ctypes

        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # Or freed memory would hide the peak.
        Path("/proc/self/clear_refs").write_text("5")
        before = _kilobytes("VmRSS")
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    if not on_linux:
        return seconds, None, result
    return seconds, (_kilobytes("VmHWM") - before) / 1000, result


def _serve(suite, name, contender, eps_factor, folder):
    data = pickle.loads(Path(folder, "input").read_bytes())
    sys.path.insert(0, os.getcwd())
    os.chdir(folder)
    call = jobs_of(suite)[name].contenders[contender](data, eps_factor)
    seconds, megabytes, result = _time_and_peak(call)
    # The first call may load or compile code. Only a long one, by a peer, stands as its time.
    if seconds < _ENOUGH_SECONDS or contender.startswith(OURS):
        seconds, megabytes, result = _time_and_peak(call)
        times = [seconds]
        while sum(times) + seconds < 2 * _ENOUGH_SECONDS and len(times) < _MOST_RUNS:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        seconds = statistics.median(times)
    if callable(result):  # A command, whose output is read outside the timing.
        result, megabytes = result()
    Path(folder, "outcome").write_bytes(pickle.dumps((seconds, megabytes, result)))


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
