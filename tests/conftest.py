import collections
import os
import re

import mlx.core as mx
import pytest

import mlx_kernels as mk
from mlx_kernels._ext import seam
from tests import network
from tests.harness import backends, routing

# float32 products are compared at full precision.
os.environ["MLX_ENABLE_TF32"] = "0"
# Some model mirrors ask for a timeout of years, which overflows in httpcore2 2.19.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "3600"

# Slow back ends run one in so many of a file's tests, unless --backend names them. The simulator
# compiles each kernel, which takes up to a second, and x86's baseline is hardly optimised.
SIMULATED_EVERY, SIMULATED_CASES_EVERY, BASELINE_EVERY = 31, 13, 5
# The cases in which the plans for NVIDIA's GPUs take kernels of their own.
NVIDIA_CASES = {
    "simulator-pairs": "(quantized|qmm).*float16",
    "simulator-hopper": "(quantized_matmul-(many|prompt)|qmm-segments).*float16",
}


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=list(backends.available()),
        help="run all the op tests on this back end, and on no other; may be repeated",
    )
    parser.addoption("--cases", type=int, default=400, help="how many random cases test_fuzz runs")


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        names = metafunc.config.getoption("backend") or backends.available()
        # Only plans depend on a pipeline's limits, and test_case has one for each regime.
        if metafunc.function.__name__ != "test_case" and not metafunc.config.getoption("backend"):
            names = [name for name in names if name not in ("simulator-256", *NVIDIA_CASES)]
        metafunc.parametrize("backend", names, indirect=True)
    if "seeds" in metafunc.fixturenames:
        cases = range(metafunc.config.getoption("cases"))
        metafunc.parametrize("seeds", [cases[i : i + 100] for i in cases[::100]], ids=str)


def runs_one_in(item, backend):
    if backend and backends.available()[backend].simulated_threads:
        return SIMULATED_CASES_EVERY if item.originalname == "test_case" else SIMULATED_EVERY
    return BASELINE_EVERY if backend == "baseline" != mk.simd_variants()[0] else 1


def pytest_collection_modifyitems(config, items):
    if config.getoption("backend"):
        return
    seen, kept, left_out = collections.Counter(), [], []
    for item in items:
        backend = getattr(item, "callspec", None) and item.callspec.params.get("backend")
        if not re.search(NVIDIA_CASES.get(backend, ""), item.name):
            left_out.append(item)
            continue
        every = runs_one_in(item, backend)
        (left_out if seen[item.path, backend, every] % every else kept).append(item)
        seen[item.path, backend, every] += 1
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept


def pytest_runtest_setup(item):
    for marker in item.iter_markers("network"):
        if reason := network.why_missing(*marker.args):
            pytest.skip(reason)


@pytest.fixture(autouse=True, scope="session")
def without_the_users_routing_table(tmp_path_factory):
    with routing.saved_in(tmp_path_factory.mktemp("cache")):
        yield


@pytest.fixture
def backend(request):
    chosen = backends.available()[request.param]
    with chosen.active(), routing.every_class_goes_to("ours"):
        yield chosen


@pytest.fixture
def fusing_on_request(request):
    """MLX takes seconds to build each fused kernel, so mx.compile fuses only with --backend."""
    if not request.config.getoption("backend"):
        seam.compile_without_fusing()
    yield
    mx.enable_compile()
