#pragma once

#include <optional>

#include "csrc/matmul/problem.h"
#include "mlx/stream.h"

namespace mk::matmul {

// Every array has at least the axes of a matrix, or of a vector, and a and b have one dtype.
struct Arguments {
  // By Role. The one in role_out only lends its batch shape.
  std::array<std::optional<mx::array>, roles> arrays;
  Settings settings;
};

mx::array block_masked_mm(Arguments arguments, mx::Stream stream);

// Any power of two is a block's side here, and b may have a threshold.
mx::array masked_gemv(Arguments arguments, mx::Stream stream);

}  // namespace mk::matmul
