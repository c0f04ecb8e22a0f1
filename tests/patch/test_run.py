"""python -m mlx_kernels run."""

import subprocess
import sys

import pytest

from tests.toolchain import ROOT

PROGRAM = """
import sys
import mlx.core as mx
import sibling
print(__name__, sys.argv[1:], mx.full((1000,), 100, mx.float16).mean().item())
sys.exit(7)
"""


def run(*arguments, folder=ROOT):
    command = [sys.executable, "-m", "mlx_kernels", "run", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder)


@pytest.mark.parametrize("as_module", [False, True], ids=["script", "module"])
def test_program_is_patched_and_gets_its_arguments_and_exit_status(tmp_path, as_module):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "sibling.py").touch()
    arguments = ["--help", "two words", "--", "-x", ""]
    target, folder = ("program", tmp_path) if as_module else (tmp_path / "program.py", ROOT)
    result = run(target, *arguments, folder=folder)
    assert (result.returncode, result.stdout) == (7, f"__main__ {arguments} 100.0\n"), result.stderr


def test_rotate_kv(tmp_path):
    pytest.importorskip("mlx_lm")
    program = (
        "from mlx_lm.models import cache; print(type(cache.KVCache().to_quantized()).__name__)"
    )
    (tmp_path / "program.py").write_text(program)
    assert run("--rotate-kv", tmp_path / "program.py").stdout == "RotatedKVCache\n"


def test_installed_command():
    result = run("py.test", "--version")
    assert result.returncode == 0 and pytest.__version__ in result.stdout


@pytest.mark.parametrize("target", ["no/such.py", "json.no.such"])
def test_missing_program_is_named(target):
    result = run(target)
    assert result.returncode == 2 and f"no script, command or module {target!r}" in result.stderr
