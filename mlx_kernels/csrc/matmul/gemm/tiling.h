// How a product is cut into tiles on a GPU.
#pragma once

#include "csrc/matmul/gemm/tuning.h"
#include "csrc/matmul/problem.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::gemm {

struct SplitTiling {
  Tiling tiling;
  int64_t splits;  // of k
};

inline int64_t tile_count(const matmul::Problem& p, const Tiling& t) {
  return p.batch_count() * ceil_div(p.m, t.narrow) * ceil_div(p.n, t.wide);
}

}  // namespace mk::gemm
