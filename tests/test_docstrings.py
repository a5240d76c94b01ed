"""Every public name has a numpydoc docstring that is complete, and whose examples run."""

import doctest
import inspect
import re

import pytest

import densescan

MODULES = [densescan, densescan.scores, densescan.plot, densescan.stories, densescan.dask]
NAMES = [getattr(module, name) for module in MODULES for name in module.__all__]
METHODS = [
    member
    for owner in filter(inspect.isclass, NAMES)
    for name, member in vars(owner).items()
    if inspect.isfunction(member) and not re.match("_|get_metadata_routing", name)
]


def entries(docstring, heading):
    """The names that a section lists."""
    section = re.search(rf"(?ms)^{heading}\n-+\n(.*?)(?=^\w+\n-+$|\Z)", docstring)
    lines = re.findall(r"(?m)^\S[^:\n]*", section[1]) if section else []
    return {name.strip(" *") for line in lines for name in line.split(",")}


@pytest.mark.parametrize("public", NAMES + METHODS, ids=lambda public: public.__qualname__)
def test_it_lists_the_parameters_and_the_result(public):
    docstring, signature = inspect.getdoc(public), inspect.signature(public)
    listed = entries(docstring, "Parameters") or entries(docstring, "Attributes")
    if public is not densescan.Sweep:  # Only `sweep` makes one.
        assert listed == set(signature.parameters) - {"self"}
    if not inspect.isclass(public):
        assert bool(entries(docstring, "Returns")) == (signature.return_annotation is not None)


@pytest.mark.parametrize("public", [each for each in NAMES if ">>>" in each.__doc__])
def test_its_examples_run(public):
    examples = doctest.DocTestParser().get_doctest(public.__doc__, {}, public.__name__, None, None)
    assert doctest.DocTestRunner().run(examples).failed == 0
