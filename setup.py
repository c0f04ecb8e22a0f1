from importlib.metadata import version
from pathlib import Path

from mlx.extension import CMakeBuild, CMakeExtension
from setuptools import setup

# The extension works only with the MLX that it is built against.
MLX_VERSION = version("mlx")
Path("mlx_kernels/_mlx_version.py").write_text(f'MLX_VERSION = "{MLX_VERSION}"\n')

setup(
    install_requires=[f"mlx=={MLX_VERSION}", "numpy>=2", "platformdirs>=4", "tqdm", "wrapt"],
    ext_modules=[CMakeExtension("mlx_kernels._ext")],
    cmdclass={"build_ext": CMakeBuild},
)
