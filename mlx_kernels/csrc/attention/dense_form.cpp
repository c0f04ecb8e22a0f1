#include "csrc/attention/dense_form.h"

#include <cmath>

#include "csrc/attention/unfused.h"
#include "csrc/broadcast/broadcast_like.h"
#include "csrc/elementwise/ops.h"
#include "csrc/matmul/ops/primitive.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::attention {

namespace {

// As a product with the identity, which has the derivatives of the scales and the biases.
void unpack(Arguments& in, Role role, Role scales, quantized::Format& format, mx::Stream s) {
  Role biases = Role(scales + 1);
  // A constant, since shapeless compile refuses mx::eye.
  int size = in[scales].shape(-1) * format.group;
  std::vector<float> entries(size * size);
  for (int i = 0; i < size; i++) entries[i * size + i] = 1;
  mx::array identity(entries.begin(), {size, size}, in[scales].dtype());
  matmul::Arguments product = {{with_rank(identity, in[role].ndim(), 0, s), in[role]},
                               {{128, 128, 128}}};
  product.arrays[matmul::role_scales] = std::exchange(in.arrays[scales], std::nullopt);
  product.arrays[matmul::role_biases] = std::exchange(in.arrays[biases], std::nullopt);
  product.settings.format = std::exchange(format, {});
  product.settings.transposed = true;
  product.settings.leading = in.settings.leading;
  in.arrays[role] = mx::swapaxes(matmul::block_masked_mm(std::move(product), s), -1, -2, s);
}

// How often each query lists each key. These are integers, so the order of the additions is free.
mx::array times_listed(const Arguments& in, mx::Stream s) {
  mx::array indices = with_all_axes(in, role_indices, s);
  mx::array keys = mx::swapaxes(line_like(in[role_k], -2, s), -1, -2, s);
  mx::array zeros = broadcast_like(mx::array(0), keys, s);
  for (int axis = -int(indices.ndim()); axis < -1; axis++)
    zeros = broadcast_like(zeros, line_like(indices, axis, s), s);
  mx::array last =
      mx::subtract(mx::number_of_elements(keys, {-1}, false, mx::int32, s), mx::array(1), s);
  mx::array nearest = mx::maximum(mx::minimum(indices, last, s), mx::array(0), s);
  mx::array exists = mx::astype(mx::equal(nearest, indices, s), mx::int32, s);
  return mx::scatter_add_axis(zeros, nearest, exists, -1, s);
}

}  // namespace

Arguments dense_form(Arguments in, mx::Stream s) {
  if (in.settings.is_packed()) {
    unpack(in, role_k, role_k_scales, in.settings.key_format, s);
    unpack(in, role_v, role_v_scales, in.settings.value_format, s);
  }
  if (!in.has(role_indices)) return in;
  mx::array biases = mx::log(times_listed(in, s), s);
  if (in.has(role_mask)) biases = mx::where(seen_by_mask(in, s), biases, mx::array(-INFINITY), s);
  biases = mx::stop_gradient(biases, s);
  if (in.has(role_mask) && in[role_mask].dtype() != mx::bool_)
    biases = elementwise::add(biases, with_all_axes(in, role_mask, s), 1, 1, mx::float32, s);
  in.arrays[role_mask] = biases;
  in.arrays[role_indices].reset();
  return in;
}

}  // namespace mk::attention
