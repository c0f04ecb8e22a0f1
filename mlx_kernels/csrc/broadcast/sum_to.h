#pragma once

#include <optional>

#include "csrc/broadcast/problem.h"
#include "mlx/stream.h"

namespace mk {

// The gradient of a real factor `like` that was broadcast, or expanded over blocks: `a`, or the
// real part of a * conj(b), summed down to the shape of `like`. `a` and `b` have one shape.
// Unlike mx::sum it stays right when a shapeless compiled function meets a size of 1.
mx::array sum_like(const mx::array& like, const mx::array& a, const std::optional<mx::array>& b,
                   sum_to::Blocks blocks, mx::Stream stream);

// The gradient of a `like` that was broadcast, and may be complex.
mx::array sum_parts_like(const mx::array& like, const mx::array& a, mx::Stream stream);

}  // namespace mk
