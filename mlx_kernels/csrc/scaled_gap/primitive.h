#pragma once

#include <optional>

#include "mlx/stream.h"
#include "runtime/view.h"

namespace mk {

// (a - b) * c as a float `dtype`, in one pass, with broadcasting. It is the elementwise half of a
// reduction's derivative, for which MLX's own ops would take a pass for each cast and operator.
// With no b, both `a` and `dtype` may be complex. An `exponent` then adds the factor
// abs(a) ** exponent, which is taken as 0 where `a` is. Where a bool `c` is false the result is 0,
// even for NaN.
mx::array scale_gap(const mx::array& a, const std::optional<mx::array>& b,
                    const std::optional<mx::array>& c, mx::Dtype dtype, mx::Stream stream,
                    float exponent = 0);

}  // namespace mk
