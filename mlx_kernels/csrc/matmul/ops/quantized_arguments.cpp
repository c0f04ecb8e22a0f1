#include "csrc/matmul/ops/quantized_arguments.h"

#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::matmul {

namespace {

bool is_kernel_float(mx::Dtype dtype) {
  return dtype == mx::float32 || dtype == mx::bfloat16 || dtype == mx::float16;
}

// It takes the place of the biases, as a matrix of one element.
mx::array as_matrix_scale(const char* op, const mx::array& scale, const mx::array& w,
                          mx::Stream stream) {
  mx::Shape batch(w.shape().begin(), w.shape().end() - 2);
  if (scale.dtype() != mx::float32 || (scale.shape() != batch && scale.size() != 1)) {
    refuse(op, "global_scale must be float32, with shape ", batch, " or one element, got ",
           scale.dtype(), " with shape ", scale.shape(), ".");
  }
  mx::array each = scale;
  if (each.shape() != batch) each = mx::broadcast_to(mx::squeeze(each, stream), batch, stream);
  return mx::expand_dims(each, {-2, -1}, stream);
}

}  // namespace

void settle_quantized(Arguments& arguments, const std::optional<mx::array>& global_scale,
                      mx::Stream stream) {
  const char* op = arguments.settings.op;
  quantized::Coding coding = arguments.settings.format.coding;
  auto& in = arguments.arrays;
  mx::array &x = *in[role_a], &w = *in[role_b];
  if (x.ndim() == 0) refuse(op, "x is a scalar, but needs at least one axis.");
  if (w.dtype() != mx::uint32 || w.ndim() < 2) {
    refuse(op, "w must be uint32 with at least two axes, as mx.quantize makes it, got ", w.dtype(),
           " with shape ", w.shape(), ".");
  }
  if (in[role_biases].has_value() != (coding == quantized::affine)) {
    refuse(op,
           in[role_biases]
               ? "Only the affine mode has biases. Pass the mode that w was quantized with."
               : "The affine mode needs biases. Pass them, or the mode that w was quantized with.");
  }
  if (in[role_rhs_mask] && in[role_rhs_mask]->dtype() != mx::bool_)
    refuse(op, "mask_w must have dtype bool, got ", in[role_rhs_mask]->dtype(), ".");

  mx::Dtype dtype = x.dtype();
  for (Role role : {role_scales, role_biases}) {
    if (!in[role]) continue;
    const char* name = role == role_scales ? "scales" : "biases";
    const mx::Shape& shape = in[role]->shape();
    if (shape.size() != w.ndim() ||
        !std::equal(shape.begin(), shape.end() - 1, w.shape().begin())) {
      refuse(op, name, " has shape ", shape,
             ", but all its axes except the last must be those of w, ", w.shape(), ".");
    }
    mx::Dtype given = in[role]->dtype();
    if (coding == quantized::affine ? !is_kernel_float(given) : given != mx::uint8) {
      refuse(op, name, " must be ",
             coding == quantized::affine ? "float32, float16 or bfloat16" : "uint8",
             " in this mode, got ", given, ". Pass the mode that w was quantized with.");
    }
    if (coding == quantized::affine) dtype = mx::promote_types(dtype, given);
  }
  if (!is_kernel_float(dtype))
    refuse(op, "x has dtype ", x.dtype(), ". Cast it to float32, float16 or bfloat16.");
  x = mx::astype(x, dtype, stream);
  if (!global_scale) return;
  if (coding != quantized::nv_float) refuse(op, "Only the nvfp4 mode has a global_scale.");
  in[role_biases] = as_matrix_scale(op, *global_scale, w, stream);
}

}  // namespace mk::matmul
