from mlx.extension import CMakeBuild, CMakeExtension
from setuptools import setup

setup(ext_modules=[CMakeExtension("mlx_kernels._ext")], cmdclass={"build_ext": CMakeBuild})
