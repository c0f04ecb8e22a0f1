// Broadcasts that follow the shapes at evaluation. Under shapeless compile the derivatives of MLX's
// own keep the traced shapes, and then give wrong values or crash.
#pragma once

#include "csrc/runtime/view.h"
#include "mlx/stream.h"

namespace mk {

// A view of `a`, broadcast with the shape of `like`.
mx::array broadcast_like(const mx::array& a, const mx::array& like, mx::Stream stream);
// The same for a gradient of `like`, which is refused if it does not fit that shape.
mx::array broadcast_within(const mx::array& a, const mx::array& like, mx::Stream stream);

// Trues, with the extent of `like` along one axis, which counts from the end, and 1 along the
// others.
mx::array line_like(const mx::array& like, int axis, mx::Stream stream);

// For vmap: batch_first for all inputs, with the first as large along that axis as any.
std::vector<mx::array> all_batch_first(const std::vector<mx::array>& inputs,
                                       const std::vector<int>& axes, mx::Stream stream);

}  // namespace mk
