// How a GPU threadgroup holds a pass. metal/hadamard/ reads these as its configuration.
#pragma once

#include <optional>

#include "csrc/hadamard/problem.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::hadamard {

struct Tiling {
  int rows, columns;  // of the tile
  int width;          // values in a vector
  int lanes;          // neighbouring vectors that are mixed by shuffles
  int first_radix, second_radix;
  int part;  // values of each vector that threadgroup memory holds at once
  int threads, bytes, registers;
  bool prefetch;

  // For the matrix kernel alone. Without it, pitch is 0.
  int pitch;
  int halves, row_groups, row_tiles, column_tiles, terms;
  int load_count, store_count;
};

// Nothing if the pass is too long for one threadgroup.
std::optional<Tiling> choose_tiling(const Pass& pass, const GpuLimits& limits);

}  // namespace mk::hadamard
