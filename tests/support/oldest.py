"""Prints pip constraints that hold each dependency at the oldest version that we admit."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
extras = [
    needs
    for name, needs in project["optional-dependencies"].items()
    if name not in ("test", "dev", "bench")
]
for requirement in sum(extras, project["dependencies"]):
    name, version = re.match(r"([\w-]+)(?:\[.*])?>=([\d.]+)", requirement).groups()
    print(f"{name}=={version}")
