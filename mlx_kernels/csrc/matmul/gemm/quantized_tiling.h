// Chooses the tiles of a product on quantized weights, on Hopper, by estimating their time.
#pragma once

#include "csrc/matmul/gemm/tiling.h"
#include "csrc/runtime/gpu/limits.h"

namespace mk::gemm {

// Whether the costs were measured for products like this one.
bool has_estimated_costs(const matmul::Problem& problem);

// The height need not be a power of two. So the rows of a and of the result must lie in order.
SplitTiling fastest_quantized_tiling(const matmul::Problem& problem, const GpuLimits& limits);

}  // namespace mk::gemm
