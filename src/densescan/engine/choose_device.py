"""Whether a job can go to a GPU."""

import math
from importlib import import_module
from typing import Any

from densescan.engine import settings as options
from densescan.engine.settings import Settings, check_combination
from densescan.inputs.parameters import ParameterError
from densescan.inputs.points import is_sparse
from densescan.runtime.extras import import_extra


def gpu_engine(settings: Settings, X: Any, times: Any, groups: Any) -> Any:
    """The module that runs jobs on a GPU, if this job can."""
    brought = {
        options.SPARSE: is_sparse(X),
        options.TIMES: times is not None or settings.time_eps is not None,
        options.GROUPS: groups is not None,
    }
    if math.isnan(settings.eps):
        raise ParameterError("The GPU does not go with eps='auto'. Give eps=suggest_eps(X, ...).")
    check_combination(settings, options.GPU, *(option for option, used in brought.items() if used))
    for module in ("torch", "triton"):
        import_extra(module, "gpu", "The GPU")
    return import_module("densescan.engine.on_gpu")
