"""Time densescan and its peers on the same inputs, and print a Markdown table for each suite."""

import argparse
import pickle
import pkgutil
import re
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import suites
from benchmarks.harness import OURS, contend, jobs_of
from benchmarks.inputs import Real

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]
DIFFERENT = "DIFFERENT"


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", default=["dbscan"], help=f"of {', '.join(SUITES)} (default dbscan)")
    add("--only", default="", metavar="PATTERN", help="the jobs whose name matches")
    add("--seed", type=int, default=0)
    add("--eps-factor", type=float, default=1.0, help="multiplies each job's eps")
    add("--data", type=Path, metavar="FOLDER", help="real inputs, as named in the docs")
    add("--seconds", type=float, default=120, help="cap for each contender")
    add("--gigabytes", type=float, default=12, help="cap for each contender")
    add("--write", action="store_true", help=f"put the tables into {PAGE.name}")
    return parser.parse_args()


def cell(outcome):
    if outcome is None or outcome.failure:
        return outcome.failure if outcome else ""
    memory = "" if outcome.megabytes is None else f" ({outcome.megabytes:,.0f} MB)"
    return np.format_float_positional(outcome.seconds, 3, fractional=False, trim="-") + memory


def agreement(job, outcomes):
    if outcomes[OURS].failure:
        return DIFFERENT
    if job.witness is None or outcomes[job.witness].failure:
        return ""
    ours, theirs = outcomes[OURS].result, outcomes[job.witness].result
    if job.compare:
        return job.compare(ours, theirs)
    return "equal" if np.array_equal(ours, theirs) else DIFFERENT


def table_lines(suite, options, folder):
    jobs = [job for job in jobs_of(suite).values() if re.search(options.only, job.name)]
    names = list(dict.fromkeys(name for job in jobs for name in job.contenders))
    yield f"| Job | {' | '.join(names)} | Speed-up | Result |"
    yield f"|---|{'--:|' * (len(names) + 1)}---|"
    ratios = []
    for job in jobs:
        if not isinstance(job.source, Real):
            data = job.source(np.random.default_rng(options.seed))
        elif options.data:
            data = job.source.load(options.data)
        else:
            continue
        (folder / "input").write_bytes(pickle.dumps(data))
        caps = options.seconds, options.gigabytes
        outcomes = {
            name: contend(suite, job, name, options.eps_factor, folder, *caps)
            for name in job.contenders
        }
        others = [
            o.seconds
            for name, o in outcomes.items()
            if name not in (OURS, *job.aside) and not o.failure
        ]
        ratio = ""
        if others and not outcomes[OURS].failure:
            ratios.append(min(others) / outcomes[OURS].seconds)
            ratio = f"{ratios[-1]:,.1f}" if ratios[-1] >= 3 else f"{ratios[-1]:.2f}"
        cells = " | ".join(cell(outcomes.get(name)) for name in names)
        yield f"| {job.name} | {cells} | {ratio} | {agreement(job, outcomes)} |"
    if len(ratios) > 1:
        yield f"| Geometric mean |{' |' * len(names)} {statistics.geometric_mean(ratios):.1f} | |"


def main():
    options, failed = parse_options(), False
    for suite in options.suites:
        lines = []
        with tempfile.TemporaryDirectory() as folder:
            for line in table_lines(suite, options, Path(folder)):
                print(line, flush=True)
                lines.append(line)
        table = "\n".join(lines)
        failed |= DIFFERENT in table
        if options.write:
            before, _, rest = PAGE.read_text().partition(f"<!-- {suite} -->\n")
            after = rest.partition("<!-- end -->")[2]
            PAGE.write_text(f"{before}<!-- {suite} -->\n{table}\n<!-- end -->{after}")
    return failed


sys.exit(main())
