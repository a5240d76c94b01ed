"""Prints pip constraints that hold each dependency at the oldest version that we admit."""

import re
import tomllib
from pathlib import Path

FOR_DEVELOPERS = ("bench", "dev", "docs", "lint", "test", "test-all")

with (Path(__file__).parents[2] / "pyproject.toml").open("rb") as file:
    project = tomllib.load(file)["project"]
extras = [
    needs for name, needs in project["optional-dependencies"].items() if name not in FOR_DEVELOPERS
]
for requirement in sum(extras, project["dependencies"]):
    name, version, marker = re.fullmatch(
        r"([\w-]+)(?:\[.*])?>=([\d.]+)[^;]*(.*)", requirement
    ).groups()
    print(f"{name}=={version}{marker}")
