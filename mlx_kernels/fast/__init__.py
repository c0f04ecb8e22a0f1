"""The namesakes of `mx.fast`: fused parts of a transformer layer."""

from mlx_kernels.fast._attention import scaled_dot_product_attention
from mlx_kernels.fast._norms import layer_norm, rms_norm
from mlx_kernels.fast._quantized_attention import quantized_scaled_dot_product_attention
from mlx_kernels.fast._rope import rope

__all__ = [
    "layer_norm",
    "quantized_scaled_dot_product_attention",
    "rms_norm",
    "rope",
    "scaled_dot_product_attention",
]
