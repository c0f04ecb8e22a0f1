"""Loads MLX and the extension, or says what to install."""

_NOT_BUILT = (
    "mlx_kernels was imported from a source tree that is not built. "
    'Run pip install -e ".[cpu]" there, or start Python in another folder.'
)

try:
    from mlx_kernels._mlx_version import MLX_VERSION
except ModuleNotFoundError as error:
    raise ImportError(_NOT_BUILT) from error

_ADVICE = (
    f'Install it with: pip install "mlx[cpu]=={MLX_VERSION}" '
    "(for an NVIDIA GPU, cuda12 or cuda13 in place of cpu)."
)

try:
    import mlx.core as mx
except ImportError as error:
    raise ImportError(f"mlx_kernels could not load MLX ({error}). {_ADVICE}") from error

_found = mx.__version__  # type: ignore[attr-defined]
if _found != MLX_VERSION:
    raise ImportError(f"mlx_kernels needs MLX {MLX_VERSION}, but found {_found}. {_ADVICE}")

try:
    from mlx_kernels._ext import accept_array
except ModuleNotFoundError as error:
    raise ImportError(_NOT_BUILT) from error

try:
    accept_array(mx.array(0))
except TypeError as error:
    raise ImportError(f"mlx_kernels needs the MLX wheel from PyPI. {_ADVICE}") from error
