// An operand's gradient is a product of the cotangent and the other operand, under the operand's
// own mask, and added into the matrices that its own index chose. The gradient of a mask or a scale
// is what it multiplies, times that one's gradient.
#include "csrc/matmul/ops/gradient.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/broadcast/sum_to.h"
#include "csrc/matmul/ops/shapes.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::matmul {

namespace {

using Optional = std::optional<mx::array>;

Optional flipped(const Optional& array, mx::Stream stream) {
  return array ? Optional(mx::swapaxes(*array, -1, -2, stream)) : std::nullopt;
}

// Keeps every block, but still has the mask's batch shape.
mx::array all_kept(const mx::array& mask, mx::Stream stream) {
  mx::array bits = mx::astype(mx::stop_gradient(mask, stream), mx::bool_, stream);
  return mx::equal(bits, bits, stream);
}

// cotangent @ b^T
Arguments for_left_operand(const Arguments& forward, const mx::array& cotangent,
                           mx::Stream stream) {
  const auto& in = forward.arrays;
  const Settings& settings = forward.settings;
  auto [m, n, k] = settings.blocks;
  Arguments backward{{cotangent,
                      in[role_b],
                      in[role_lhs_mask],
                      in[role_out_mask],
                      in[role_rhs_mask],
                      {},
                      in[role_scales],
                      in[role_biases],
                      in[role_out_index],
                      in[role_b_index],
                      in[role_a_index]},
                     {{m, k, n}}};
  backward.settings.format = settings.format;
  backward.settings.transposed = settings.format && !settings.transposed;
  for (Role role : {role_b, role_rhs_mask}) {
    if (!settings.format) backward.arrays[role] = flipped(in[role], stream);
  }
  return backward;
}

// a^T @ cotangent
Arguments for_right_operand(const Arguments& forward, const mx::array& cotangent,
                            mx::Stream stream) {
  const auto& in = forward.arrays;
  auto [m, n, k] = forward.settings.blocks;
  Optional mask =
      forward.settings.transposed ? flipped(in[role_rhs_mask], stream) : in[role_rhs_mask];
  return {{flipped(in[role_a], stream),
           cotangent,
           mask,
           flipped(in[role_lhs_mask], stream),
           in[role_out_mask],
           {},
           {},
           {},
           in[role_a_index],
           in[role_out_index],
           in[role_b_index]},
          {{k, n, m}}};
}

// See role_order. The sort is stable, so each matrix's terms are added in one order on every run.
mx::array sorted_terms(const mx::array& index, const Arguments& forward, mx::Stream stream) {
  std::vector<mx::array> inputs;
  for (const Optional& array : forward.arrays) {
    if (array) inputs.push_back(*array);
  }
  int leading = forward.settings.leading;
  mx::Shape batch = full_batch(matrices_of(forward.settings, inputs));
  std::copy_n(index.shape().begin(), leading, batch.begin());
  mx::array all = mx::broadcast_to(mx::astype(index, mx::int64, stream), batch, stream);
  mx::array flat = mx::flatten(mx::expand_dims(all, -1, stream), leading, -1, stream);
  mx::array numbers = mx::astype(mx::argsort(flat, -1, stream), mx::int64, stream);
  return mx::stack({mx::sort(flat, -1, stream), numbers}, -1, stream);
}

// On CUDA, MLX's dequantize has no kernel for one bit, and leaves its result unwritten.
mx::array single_bits(const mx::array& words, mx::Stream stream) {
  mx::array shifted = mx::right_shift(mx::expand_dims(words, -1, stream),
                                      mx::arange(32, mx::uint32, stream), stream);
  mx::array bits = mx::bitwise_and(shifted, mx::array(1u), stream);
  return mx::flatten(mx::astype(bits, mx::float32, stream), -2, -1, stream);
}

// What the scales multiply, or nvfp4's scale for a whole matrix.
mx::array factors_of_scales(const Arguments& forward, mx::Stream stream) {
  auto [coding, bits, group] = forward.settings.format;
  mx::array w = *forward.arrays[role_b], scales = *forward.arrays[role_scales];
  for (int d = 0; d < forward.settings.leading; d++) {
    auto widen = [&](mx::array& array, int size) {
      mx::Shape shape = array.shape();
      shape[d] = std::max(shape[d], size);
      array = mx::broadcast_to(array, shape, stream);
    };
    widen(w, scales.shape(d)), widen(scales, w.shape(d));
  }
  w = mx::contiguous(w, false, stream);
  if (bits == 1) return mx::stop_gradient(single_bits(w, stream), stream);
  if (coding == quantized::affine) {
    return mx::stop_gradient(mx::dequantize(w, filled_like(scales, 1, mx::float32, stream),
                                            filled_like(scales, 0, mx::float32, stream), group,
                                            bits, "affine", {}, mx::float32, stream),
                             stream);
  }
  mx::array values = mx::dequantize(w, scales, {}, group, bits, "nvfp4", {}, mx::float32, stream);
  return mx::stop_gradient(mx::divide(values, mx::array(quantized::nv_float_range), stream),
                           stream);
}

}  // namespace

Arguments without_fill_or_threshold(Arguments arguments) {
  arguments.settings.fill = 0;
  arguments.settings.threshold = -1;
  arguments.arrays[role_threshold].reset();
  return arguments;
}

mx::array filled_like(const mx::array& like, float value, mx::Dtype dtype, mx::Stream stream) {
  return broadcast_like(mx::array(value, dtype), like, stream);
}

mx::array gradient(Role role, const Arguments& forward, const mx::array& cotangent,
                   const std::function<mx::array(Arguments)>& product, mx::Stream stream) {
  const auto& in = forward.arrays;
  const Settings& settings = forward.settings;
  if (role == role_out_mask) {
    Arguments unmasked = without_fill_or_threshold(forward);
    unmasked.arrays[role] = all_kept(*in[role], stream);
    unmasked.settings.unrounded = true;
    return sum_like(*in[role], product(unmasked), cotangent, {settings.blocks.m, settings.blocks.n},
                    stream);
  }
  bool left = role == role_a || role == role_lhs_mask;
  bool of_mask = role == role_lhs_mask || role == role_rhs_mask;
  bool of_groups = role == role_scales || role == role_biases;
  const mx::array& operand = *in[!of_mask ? role : left ? role_a : role_b];
  Arguments backward = (left ? for_left_operand : for_right_operand)(forward, cotangent, stream);
  Optional &mask = backward.arrays[role_out_mask], &index = backward.arrays[role_out_index];
  if (of_mask) mask = all_kept(*mask, stream);
  if (index) backward.arrays[role_order] = sorted_terms(*index, forward, stream);
  backward.settings.op = settings.op;
  backward.settings.sorted = settings.sorted;
  backward.settings.leading = settings.leading;
  // Each element of a mapped batch may have indices or codes of its own.
  backward.settings.mapped = index || of_groups ? settings.leading : 0;
  // Where the operand was broadcast the kernel sums as it goes, if one mask serves all terms.
  backward.arrays[role_out] = operand;
  backward.settings.summed = !mask || !has_more_batches(*mask, operand, backward.settings.mapped);
  bool is_final =
      backward.settings.summed && backward.settings.mapped == 0 && !of_mask && !of_groups;
  backward.settings.unrounded = !is_final;
  mx::array result = product(backward);
  if (is_final) return with_rank(result, operand.ndim(), 0, stream);
  if (of_mask) {
    return sum_like(*in[role], result, broadcast_like(operand, result, stream),
                    {backward.settings.blocks.m, backward.settings.blocks.n}, stream);
  }
  if (!of_groups) return sum_like(operand, result, std::nullopt, {}, stream);

  if (settings.transposed) result = *flipped(result, stream);
  Optional factors;
  if (result.size() > 0 && (role == role_scales || settings.format.coding != quantized::affine))
    factors = broadcast_like(factors_of_scales(forward, stream), result, stream);
  return sum_like(operand, result, factors, {1, settings.format.group}, stream);
}

}  // namespace mk::matmul
