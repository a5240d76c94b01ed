"""Compile recorded Triton launches for a GPU that need not be there, and describe the binaries.

It is a script because a process either interprets kernels or compiles them.
"""

import importlib
import json
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import triton
from triton.backends.compiler import GPUTarget


def compile_launches(launches, capability):
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", capability, 32),
        )
    )
    compiled = {}
    for module, name, arguments, options in launches:
        kernel = getattr(importlib.import_module(module), name)
        binary = kernel.warmup(*arguments, grid=(1,), **options)
        compiled[binary.hash] = binary
    return compiled.values()


def resources(binary):
    """Registers and bytes of stack, which is where they spill, for each thread."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(binary.asm["cubin"])
        file.flush()
        tool = triton.knobs.nvidia.cuobjdump.path
        usage = subprocess.check_output([tool, "-res-usage", file.name], text=True)
    return {name.lower(): int(size) for name, size in re.findall(r"(REG|STACK):(\d+)", usage)}


def describe(binary):
    instructions = re.findall(
        r"^\s*(?:@\S+\s+)?([a-z]\w*(?:\.\w+)+)", binary.asm["ptx"], re.MULTILINE
    )
    return {
        "name": binary.name,
        "bytes": len(binary.asm["cubin"]),
        "shared": binary.metadata.shared,
        "instructions": sorted(set(instructions)),
    } | resources(binary)


if __name__ == "__main__":
    binaries = compile_launches(pickle.loads(Path(sys.argv[1]).read_bytes()), int(sys.argv[2]))
    print(json.dumps([describe(binary) for binary in binaries]))
