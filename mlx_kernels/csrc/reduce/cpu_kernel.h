// What the CPU's SIMD variants are told about a reduction. Plain data only; see
// csrc/runtime/simd/vector.h.
#pragma once

#include "csrc/runtime/cpu/isa.h"
#include "csrc/runtime/element.h"
#include "metal/reduce/params.h"

namespace mk::reduce {

// along: a vector's lanes take neighbours in one row, and are merged at the end.
// across: each lane has its own output. turned: so too, for short rows, which are transposed.
// gathered: lanes go along each of a few rows, whose states are then merged into a lane each.
// interleaved: a few columns that lie in one run are taken as a wide tile, in which each line has
// `interleaved_terms` of their terms. Its states are folded at the end.
enum class Walk { along, across, turned, gathered, interleaved };

constexpr int interleaved_terms = 16;

constexpr int max_tile_outputs = 256;

// One operator, in its working type: f32, f64, i64 or u64.
struct CpuOperator {
  int op;
  Element work, out_element;
  void* out;
};

struct CpuReduction {
  const void* in;
  const uint8_t* where;
  const void *weights, *second;
  Element element, weight_element, second_element;
  bool complex;      // the values are real parts, and the weights their imaginary parts
  bool unbuffered;   // whether operators can load the input themselves, without a buffer
  uint64_t highest;  // of an integer input
  const Dim *kept, *reduced;
  int kept_rank, reduced_rank;
  int64_t length;
  CpuOperator ops[operators];
  int op_count;
  Epilogue epilogue;
  double ddof;
  bool rescales = false;  // whether a spread guards its range from the start

  // A tile is some outputs of one line of the innermost kept dimension, or several short lines.
  Walk walk;
  int64_t tiles, tile_outputs, tile_lines, share, splits;
  void* saved;  // the states of each split of each tile
};

MK_INLINE int terms_per_line(const CpuReduction& r) {
  return r.walk == Walk::interleaved ? interleaved_terms : 1;
}

// save reduces one split of a tile, finish merges a tile's, and epilogue writes one split's
// outputs. With one split, `whole` does all that.
enum class Phase { whole, save, finish, epilogue };

struct CpuKernel {
  size_t (*tile_state_bytes)(const CpuReduction& reduction);
  size_t (*scratch_bytes)(const CpuReduction& reduction);
  // Returns false if a split tile's values were not moderate, and must be saved again with
  // `rescales`.
  bool (*run)(const CpuReduction& reduction, Phase phase, int64_t begin, int64_t end,
              void* scratch);
};

}  // namespace mk::reduce

namespace mk {
MK_DECLARE_VARIANTS(reduce::CpuKernel, reduce_kernel)
}
