"""The manual matches the code: docstrings, their examples, and the tutorial's excerpts."""

import doctest
import inspect
import re

import mlx.core as mx
import mlx.nn as nn
import pytest

import mlx_kernels as mk
from mlx_kernels import lm
from tests.toolchain import ROOT

PUBLIC = {
    f"{package.__name__}.{name}": value
    for package in (mk, mk.fast, mk.fft, mk.nn, lm)
    for name in package.__all__
    if callable(value := getattr(package, name)) and value.__module__.startswith("mlx_kernels")
}
METHODS = {
    method.__qualname__: method
    for method in (mk.nn.BlockSparseLinear.from_linear, mk.nn.HadamardRotation.fold_into)
}


@pytest.mark.parametrize("name", PUBLIC | METHODS)
def test_docstring_names_each_argument_and_its_example_runs(name):
    function = (PUBLIC | METHODS)[name]
    text = inspect.getdoc(function)
    arguments = text.partition("Args:")[2].partition("Returns:")[0]
    parameters = [name for name in inspect.signature(function).parameters if name != "self"]
    assert re.findall(r"^    \**(\w+): ", arguments, re.MULTILINE) == parameters
    assert "\nReturns:\n" in text
    example = doctest.DocTestParser().get_doctest(
        text, {"mx": mx, "nn": nn, "mk": mk}, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_reference_lists_every_public_name():
    listed = re.findall(
        r"^   (mlx_kernels[\w.]+)$", (ROOT / "docs/reference.rst").read_text(), re.MULTILINE
    )
    assert sorted(listed) == sorted(PUBLIC)


def test_tutorial_quotes_the_code_as_it_is():
    page = (ROOT / "docs/adding-a-kernel.md").read_text()
    excerpts = re.findall(r"```(?:cpp|python)\n\S+ (\S+)\n(.*?)```", page, re.DOTALL)
    assert excerpts
    for path, excerpt in excerpts:
        remaining = iter((ROOT / path).read_text().splitlines())
        for line in excerpt.splitlines():
            assert line.strip() == "..." or line in remaining, f"{path} lacks {line!r}"
