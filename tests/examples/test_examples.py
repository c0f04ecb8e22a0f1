"""The examples run, and the notebooks at reduced size."""

import socket
import subprocess
import sys
from pathlib import Path

import mlx.core as mx
import nbclient
import nbformat
import numpy as np
import pytest

from tests.toolchain import ROOT

NOTEBOOKS = [
    pytest.param(
        path, marks=[pytest.mark.network("model")] * ("mlx_lm" in path.read_text()), id=path.stem
    )
    for path in sorted(ROOT.glob("examples/*.ipynb"))
]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def test_two_ranks_reach_the_weights_of_one_process(tmp_path):
    script, alone, shared = (
        ROOT / "examples/data_parallel.py",
        *(tmp_path / f"{n}.safetensors" for n in (1, 2)),
    )
    launch = [
        Path(sys.executable).with_name("mlx.launch"),
        "-n",
        "2",
        "--backend",
        "ring",
        "-p",
        str(free_port()),
    ]
    subprocess.run([sys.executable, script, alone], check=True, capture_output=True)
    result = subprocess.run(
        [*launch, sys.executable, script, shared], capture_output=True, text=True, timeout=120
    )
    assert "2 ranks, step 30" in result.stdout, result.stdout + result.stderr
    expected, got = mx.load(alone), mx.load(shared)
    assert got.keys() == expected.keys()
    for name, weights in expected.items():
        np.testing.assert_allclose(np.array(got[name], float), np.array(weights, float), atol=2e-5)


@pytest.mark.parametrize("path", NOTEBOOKS)
def test_notebook_has_its_outputs_and_runs(path, monkeypatch, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    monkeypatch.setenv("QUICK", "1")
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
