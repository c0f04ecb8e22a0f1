"""The source forms layers, and its names do not collide."""

import ast
import graphlib
import importlib.util
import re

import pytest

import mlx_kernels as mk
from tests.toolchain import ROOT

PACKAGE = ROOT / "mlx_kernels"
needs_the_source = pytest.mark.skipif(not PACKAGE.exists(), reason="needs the source")


def includes():
    """Each C++ or Metal file with a header that it includes, as the include names it."""
    for path in [*PACKAGE.glob("csrc/**/*.*"), *ROOT.glob("metal/**/*.h")]:
        name = path.relative_to(ROOT).as_posix().removeprefix("mlx_kernels/")
        for header in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE):
            yield name, header


def imports():
    """Each module with one of ours that it imports, also inside a function."""
    for path in PACKAGE.rglob("*.py"):
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("mlx_kernels"):
                for alias in node.names:
                    inner = f"{node.module}.{alias.name}"
                    yield name, inner if is_module(inner) else node.module


def is_module(name):
    try:
        return importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:
        return False


def find_cycle(edges):
    sorter = graphlib.TopologicalSorter()
    for user, used in edges:
        if user != used:
            sorter.add(user, used)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_a_cycle_is_found():
    assert set(find_cycle([("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")])) == {"a", "b", "c"}


@needs_the_source
@pytest.mark.parametrize("depth", [2, None], ids=["families", "folders"])
def test_folders_form_no_cycle(depth):
    edges = [[tuple(name.split("/")[:-1][:depth]) for name in pair] for pair in includes()]
    assert len(edges) > 100 and find_cycle(edges) is None


@needs_the_source
def test_an_include_says_where_it_comes_from():
    for name, header in includes():
        roots = ("metal/",) if name.startswith("metal/") else ("metal/", "csrc/", "mlx/")
        assert header.startswith(roots), f"{name} includes {header}"


@needs_the_source
def test_modules_form_no_cycle():
    edges = list(imports())
    assert len(edges) > 100 and find_cycle(edges) is None


@pytest.mark.parametrize("package", [mk, mk.fft, mk.nn], ids=lambda package: package.__name__)
def test_no_function_or_class_is_also_a_module(package):
    names = [name for name in package.__all__ if callable(getattr(package, name))]
    assert [name for name in names if is_module(f"{package.__name__}.{name}")] == []
