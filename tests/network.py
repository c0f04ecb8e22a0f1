"""What the tests with the marker `network` download."""

import functools

from mlx_kernels.bench.language_model import DEFAULT_MODEL
from tests.platforms import cross
from tests.toolchain import ToolError


@functools.cache
def why_missing(what: str) -> str | None:
    """Fetches "macos-wheel" or "model" unless it is cached, and says why that failed."""
    try:
        if what == "macos-wheel":
            cross.macos_mlx()
        else:
            from huggingface_hub import hf_hub_download

            hf_hub_download(DEFAULT_MODEL, "model.safetensors")
    except (OSError, ToolError) as error:
        cause = str(error).strip().splitlines()[-1]
        return f"needs the network to download the {what}: {cause}"
    return None
