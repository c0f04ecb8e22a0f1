"""Installs the package into a clean environment outside the checkout, and runs its self-check.

python -m tests.platforms.install [sdist] [wheel] [git]
"""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from tests.toolchain import ROOT


def requirement(kind: str, folder: Path) -> str:
    if kind == "git":
        # Older versions of pip take no URL without a host.
        return f"mlx_kernels[cpu] @ git+{ROOT.as_uri().replace('//', '//localhost', 1)}"
    # With no option, `build` makes the wheel from the sdist, as an index's users would get it.
    options = {"sdist": ["--sdist"], "wheel": []}[kind]
    subprocess.run(
        [sys.executable, "-m", "build", "-q", *options, "-o", folder, ROOT], check=True, cwd=folder
    )
    (path,) = folder.glob("*.tar.gz" if kind == "sdist" else "*.whl")
    return f"mlx_kernels[cpu] @ {path.as_uri()}"


def main() -> None:
    for kind in sys.argv[1:] or ["sdist", "wheel", "git"]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            venv.create(folder / "env", with_pip=True)
            python = [folder / "env/bin/python", "-I", "-m"]
            subprocess.run([*python, "pip", "install", "-q", requirement(kind, folder)], check=True)
            subprocess.run([*python, "mlx_kernels"], check=True, cwd=folder)


if __name__ == "__main__":
    main()
