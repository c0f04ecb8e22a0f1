#pragma once

#include "mlx/array.h"
#include "mlx/stream.h"

namespace mk {

namespace mx = mlx::core;

// The gradient of a real factor `like` that was broadcast: the real part of a * conj(b), summed
// over the axes on which `like` has size 1. `a` and `b` have one shape, and `like` their rank.
// Unlike mx::sum it stays right when a shapeless compiled function meets a size of 1.
mx::array sum_products_to(const mx::array& a, const mx::array& b, const mx::array& like,
                          mx::Stream stream);

}  // namespace mk
