import os

import pytest

from tests.harness import backends

# float32 products are compared at full precision.
os.environ["MLX_ENABLE_TF32"] = "0"


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=list(backends.available()),
        help="run the op tests on this back end only; may be repeated",
    )
    parser.addoption("--cases", type=int, default=400, help="how many random cases test_fuzz runs")


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        names = metafunc.config.getoption("backend") or backends.available()
        # Graph rules do not depend on a pipeline's limits.
        if metafunc.module.__name__.endswith("test_transforms"):
            names = [name for name in names if name != "simulator-256"]
        metafunc.parametrize("backend", names, indirect=True)
    if "seeds" in metafunc.fixturenames:
        cases = range(metafunc.config.getoption("cases"))
        metafunc.parametrize("seeds", [cases[i : i + 100] for i in cases[::100]], ids=str)


@pytest.fixture
def backend(request):
    chosen = backends.available()[request.param]
    with chosen.active():
        yield chosen
