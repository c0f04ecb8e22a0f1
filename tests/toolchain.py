"""Runs the compilers that the checks need, and keeps their results by content."""

import hashlib
import importlib.util
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parent.parent
CACHE = Path(os.environ.get("MLX_KERNELS_TEST_CACHE", ROOT / "build" / "test-cache"))


class ToolError(Exception):
    """A tool failed. The message is what it printed."""


def package_path(name: str) -> Path | None:
    spec = importlib.util.find_spec(name)
    locations = spec and spec.submodule_search_locations
    return Path(next(iter(locations))) if locations else None


_ziglang = package_path("ziglang")
ZIG = _ziglang and _ziglang / "zig"


def run(*command: object, text: str = "", env: dict[str, str] | None = None) -> str:
    result = subprocess.run(
        [str(word) for word in command],
        input=text,
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
    )
    if result.returncode != 0:
        raise ToolError(result.stderr or result.stdout)
    return result.stdout


def cached(name: str, content: str, build: Callable[[Path], object]) -> Path:
    """The file or folder that `build` makes from `content`. Test processes may race for it."""
    path = CACHE / f"{hashlib.sha256(content.encode()).hexdigest()[:24]}-{name}"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            build(Path(folder, name))
            if not path.exists():
                Path(folder, name).replace(path)
    return path
