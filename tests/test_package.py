"""Importing, the CPU settings, the self-check and the benchmark's command line."""

import dataclasses
import importlib.metadata
import json
import re
import subprocess
import sys
import tarfile

import mlx.core as mx
import pytest

import mlx_kernels as mk
from mlx_kernels._mlx_version import MLX_VERSION
from mlx_kernels.bench import hadamard, self_check, suite
from tests.toolchain import ROOT


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("setup", "advice"),
    [
        ("import sys; sys.modules['mlx.core'] = None", f'pip install "mlx[cpu]=={MLX_VERSION}"'),
        (
            "import mlx.core as mx; mx.__version__ = '0.1'",
            f"needs MLX {MLX_VERSION}, but found 0.1",
        ),
        ("import mlx.core as mx; mx.array = int", "needs the MLX wheel from PyPI"),
        ("import sys; sys.modules['mlx_kernels._ext'] = None", "pip install -e"),
    ],
)
def test_import_error_says_what_to_install(setup, advice):
    last_line = python("-c", f"{setup}; import mlx_kernels").stderr.splitlines()[-1]
    assert last_line.startswith("ImportError") and advice in last_line


def test_mlx_is_pinned_in_one_place():
    assert (ROOT / "pyproject.toml").read_text().count(MLX_VERSION) == 1
    assert f"mlx=={MLX_VERSION}" in importlib.metadata.requires("mlx_kernels")


@pytest.mark.skipif(not (ROOT / "mlx_kernels").exists(), reason="needs the source")
def test_sdist_has_all_that_the_build_reads(tmp_path):
    result = python("-m", "build", "--sdist", "-n", "-x", "-o", tmp_path, ROOT)
    assert result.returncode == 0, result.stderr
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        packed = {ROOT / name.partition("/")[2] for name in archive.getnames()}
    patterns = [
        "CMakeLists.txt",
        "setup.py",
        "metal/**/*",
        "mlx_kernels/csrc/**/*",
        "mlx_kernels/**/*.py",
        "mlx_kernels/**/*.json",
    ]
    needed = {path for pattern in patterns for path in ROOT.glob(pattern) if path.is_file()}
    assert not needed - packed


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: mk.set_thread_count(0), ValueError),
        (lambda: mk.set_thread_count(2.0), TypeError),
        (lambda: mk.set_simd("mmx"), ValueError),
        (lambda: mk.set_simd(None), TypeError),
    ],
)
def test_bad_cpu_settings_are_refused(call, error):
    with pytest.raises(error, match=r"^\[set_"):
        call()


def test_self_check_passes():
    result = python("-m", "mlx_kernels")
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"MLX: {MLX_VERSION}" in result.stdout and "match their float64" in result.stdout


def test_self_check_reports_every_failure(monkeypatch, capsys):
    def refuse(x):
        raise RuntimeError("line 7: no such type")

    good = dataclasses.replace(next(hadamard.quick_jobs()), rivals={}, floor_bytes=0)
    jobs = [
        dataclasses.replace(good, name="first", ours=refuse),
        dataclasses.replace(good, name="second", ours=lambda x: x + 1),
        dataclasses.replace(good, name="third"),
    ]
    monkeypatch.setattr(suite, "FAMILIES", {"hadamard": hadamard})
    monkeypatch.setattr(hadamard, "quick_jobs", lambda: jobs)
    with mx.stream(mx.cpu):
        assert self_check.main() == 1
    output = capsys.readouterr().out
    assert re.search(r"RAISED: Hadamard, first.*\nRuntimeError: line 7: no such type", output)
    assert "WRONG: Hadamard, second" in output and "| third" in output
    assert output.endswith("Failed cases: 2.\n")


@pytest.mark.parametrize("family", suite.FAMILIES)
def test_benchmark_lists_each_job_once(family):
    titles = [(job.group, job.name) for job in suite.FAMILIES[family].jobs()]
    assert len(set(titles)) == len(titles) > 0


def test_benchmark_writes_json_and_a_plot(tmp_path):
    figures, plot = tmp_path / "figures.json", tmp_path / "plot.png"
    options = ["--only", "one row", "--rounds", 1, "--json", figures, "--plot", plot]
    result = python("-m", "mlx_kernels.bench", "hadamard", *options)
    assert result.returncode == 0, result.stderr
    rows = json.loads(figures.read_text())["results"]
    assert len(rows) == 3 and all(row["correct"] and row["microseconds"]["ours"] for row in rows)
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_readme_example_runs():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    result = python(
        "-c", f"{code}\nmx.eval([v for v in globals().values() if type(v) is mx.array])"
    )
    assert result.returncode == 0, result.stderr


def test_sweep_times_each_call_beside_stock_mlx(tmp_path):
    figures, plot = tmp_path / "figures.json", tmp_path / "plot.svg"
    result = python(
        "-m", "mlx_kernels.bench.sweep", "--count", 2, "--json", figures, "--plot", plot
    )
    assert result.returncode == 0, result.stderr
    calls = json.loads(figures.read_text())["results"]
    assert [call["correct"] and "stock MLX" in call["microseconds"] for call in calls] == [True] * 2
    assert "<svg" in plot.read_text()
