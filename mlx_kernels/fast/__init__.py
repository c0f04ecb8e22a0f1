"""The namesakes of `mx.fast`: fused parts of a transformer layer."""

from mlx_kernels.fast._attention import scaled_dot_product_attention

__all__ = ["scaled_dot_product_attention"]
