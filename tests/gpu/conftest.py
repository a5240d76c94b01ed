"""The marker and the fixtures of the GPU tests."""

import pytest
import torch

from tests.support.gpu import INTERPRETED, PLACE, passes


def pytest_itemcollected(item):
    item.add_marker("gpu")


@pytest.fixture(params=["tree", "listed", "searched"])
def algorithm(request):
    """Each way of finding neighbours, as the name that asks for its filter."""
    with passes(request.param):
        yield "grid" if request.param == "tree" else "brute"


@pytest.fixture
def resident(monkeypatch):
    """Makes a tensor on the GPU. Under the interpreter, every tensor passes for one."""
    if INTERPRETED:
        monkeypatch.setattr(torch.Tensor, "is_cuda", True, raising=False)
        monkeypatch.setattr(torch.Tensor, "__array__", None)
    return lambda values, **options: torch.tensor(values, device=PLACE, **options)
