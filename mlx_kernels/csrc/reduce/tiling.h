// How a GPU threadgroup shares out a reduction. metal/reduce/ reads these as its configuration.
#pragma once

#include "csrc/reduce/problem.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::reduce {

struct Tiling {
  bool across;
  bool peels;   // rows are loaded in aligned chunks, and their edges singly
  bool staged;  // an epilogue's outputs pass through threadgroup memory
  int chunk, batch, rows, lanes;
  int64_t steps;
  int threads = 256, registers;
  int stash_room;  // the threadgroup memory that an epilogue may fill with its values

  int tile_outputs() const { return threads / lanes * rows; }
  int block_values() const { return threads * batch * chunk * (across ? 1 : rows); }
};

Tiling choose_tiling(const Settings& settings, const Problem& p, const GpuLimits& limits);

// The Step of load_stepped, for another array with these strides.
int step_beside(const Problem& p, const Tiling& t, int64_t Dim::* stride, int misalignment);

}  // namespace mk::reduce
