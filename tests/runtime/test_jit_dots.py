"""Each processor's integer dot products: right where they run here, and compiled elsewhere."""

import ctypes
import platform
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir
from numpy.testing import assert_array_equal

from densescan.runtime.jit.dots import dots_for, emit_dot
from densescan.runtime.jit.lanes import LANES
from tests.support.processes import python

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
PROCESSORS = [
    (X86, "+avx512f,+avx512bw,+avx512vnni", "vpdpbusd"),
    (X86, "+avx2,+avxvnni", "vpdpbusd"),
    (X86, "+avx512f,+avx512bw", "vpmaddubsw"),
    (X86, "+avx2", "vpmaddubsw"),
    (X86, "+sse2", "pm"),
    (ARM, "+neon,+dotprod", "sdot"),
    (ARM, "+neon", "smull|sdot|smlal"),
]


def module_of(dot):
    """It has `void dot(sums, targets, queries)`."""
    module, pointer = ir.Module(), ir.VectorType(ir.IntType(32), LANES).as_pointer()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [pointer] * 3), "dot")
    builder = ir.IRBuilder(function.append_basic_block())
    vectors = [builder.load(each, align=4) for each in function.args]
    builder.store(emit_dot(dot, builder, *vectors), function.args[0], align=4)
    builder.ret_void()
    return llvm.parse_assembly(str(module))


def machine_for(triple, features):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        return llvm.Target.from_triple(triple).create_target_machine("generic", features)
    except RuntimeError:
        pytest.skip(f"This LLVM does not compile for {triple}.")


@pytest.mark.parametrize(("triple", "features", "instruction"), PROCESSORS)
def test_they_compile_to_vector_instructions(triple, features, instruction):
    for_bytes, for_shorts = (
        machine_for(triple, features).emit_assembly(module_of(dot))
        for dot in dots_for(features.split(","))
    )
    assert re.search(instruction, for_bytes)
    assert re.search("pmaddwd|vpdpwssd|smull|smlal", for_shorts)


@pytest.mark.parametrize(("triple", "features"), [each[:2] for each in PROCESSORS])
def test_they_are_exact_up_to_their_limits(triple, features):
    host, rng = llvm.get_host_cpu_features(), np.random.default_rng(0)
    if (triple == ARM) != (platform.machine() in ("aarch64", "arm64")) or not all(
        host.get(name[1:]) for name in features.split(",")
    ):
        pytest.skip("This processor lacks the instructions.")
    for dot, dtype in zip(dots_for(features.split(",")), (np.int8, np.int16), strict=True):
        machine = machine_for(llvm.get_process_triple(), features)
        engine = llvm.create_mcjit_compiler(module_of(dot), machine)
        engine.finalize_object()
        run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(engine.get_function_address("dot"))
        for _ in range(20):
            values = [-dot.limit, dot.limit, *rng.integers(-dot.limit, dot.limit, 2)]
            targets, queries = rng.choice(values, (2, LANES, 4 // np.dtype(dtype).itemsize))
            sums = rng.integers(-1000, 1000, LANES, np.int32)
            expected = sums + np.vecdot(targets + dot.offset, queries)
            factors = (targets + dot.offset).astype(dtype), queries.astype(dtype)
            run(*(each.ctypes.data for each in (sums, *factors)))
            assert_array_equal(sums, expected)


@pytest.mark.slow
def test_the_wide_kernels_run_on_a_generic_processor_and_compile_for_arm(tmp_path):
    machine_for(ARM, "")
    code = f"""
import re, sys
import llvmlite.binding as llvm, numba, numpy as np
from scipy.spatial import KDTree
import densescan
rng = np.random.default_rng(0)
X = rng.normal(size=(50, 40)).repeat(100, axis=0) + rng.normal(0, 0.3, (5000, 40))
indices = densescan.knn(X, 5, algorithm="ivf", recall=0.999)[0]
assert np.mean(indices == KDTree(X).query(X, 5)[1]) > 0.98
llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple({ARM!r}).create_target_machine()
modules = [module for name, module in sys.modules.items() if name.startswith("densescan.")]
found = (each for module in modules for each in vars(module).values())
for kernel in {{each for each in found if isinstance(each, numba.core.dispatcher.Dispatcher)}}:
    for text in kernel.inspect_llvm().values():
        module = llvm.parse_assembly(re.sub("(?m)^target .*", "", text))
        module.triple, module.data_layout = {ARM!r}, str(machine.target_data)
        print(kernel.__name__, len(machine.emit_object(module)) > 0)
"""
    compiled = python(
        code, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="", NUMBA_CACHE_DIR=str(tmp_path)
    )
    assert {"_walk True", "scan True", "_choose True"} <= set(compiled.splitlines())
