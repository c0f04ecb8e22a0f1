import collections
import os
import re

import pytest

from tests import network
from tests.harness import backends, routing

# float32 products are compared at full precision.
os.environ["MLX_ENABLE_TF32"] = "0"

# The simulator compiles each kernel, which takes up to a second. Unless --backend names it, it
# runs the first of each test's cases, and every so many after that.
SIMULATED_EVERY = 24
SIMULATED_EVERY_OF = {"test_case": 5}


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
            names = [name for name in names if name not in ("simulator-256", "simulator-pairs")]
        metafunc.parametrize("backend", names, indirect=True)
    if "seeds" in metafunc.fixturenames:
        cases = range(metafunc.config.getoption("cases"))
        metafunc.parametrize("seeds", [cases[i : i + 100] for i in cases[::100]], ids=str)


def pytest_collection_modifyitems(config, items):
    if config.getoption("backend"):
        return
    seen, kept, left_out = collections.Counter(), [], []
    for item in items:
        backend = getattr(item, "callspec", None) and item.callspec.params.get("backend")
        is_simulated = backend and backends.available()[backend].simulated_threads
        if backend == "simulator-pairs" and not re.search("(quantized|qmm).*float16", item.name):
            left_out.append(item)
            continue
        every = SIMULATED_EVERY_OF.get(item.originalname, SIMULATED_EVERY) if is_simulated else 1
        (left_out if seen[item.function, backend] % every else kept).append(item)
        seen[item.function, backend] += 1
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
