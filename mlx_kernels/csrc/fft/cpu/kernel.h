// What the CPU's SIMD variants are told about a pass. Plain data only; see
// csrc/runtime/simd/vector.h.
//
// A vector's lanes take different lines, so every butterfly is the scalar one. Lines are
// transformed in place, in a buffer whose slots are in digit-reversed order and padded against
// conflicts in the cache.
#pragma once

#include "csrc/fft/planning/port.h"
#include "csrc/runtime/cpu/isa.h"

namespace mk::fft {

// The most lines in a tile, which is one or several vectors wide.
constexpr int tile_lines = 16;
// Threads may share a tile of long lines, in parts as narrow as the narrowest vector.
constexpr int tile_parts = 4;

// Larger radices are primes, whose butterflies are loops. Those take this many outputs at a time.
constexpr int largest_unrolled = 16, largest_cpu_radix = 127, looped_outputs = 4;

struct CpuStage {
  int radix, stride;
  // After the first stage: the butterflies that are needed, with the first slot of each, and its
  // radix - 1 roots.
  int count;
  const int* slots;
  const float* roots;
  const float* matrix;  // of a looped radix; see cpu_prime.h
};

struct CpuLineFft {
  Kind kind;
  Algorithm algorithm;
  int length, points, outputs, size;
  bool packed, pruned;
  int stage_count;
  CpuStage stages[8];
  int slots;                            // in a buffer
  const int *first_slots, *last_slots;  // of the stages' inputs and outputs
  const int *in_slots, *out_slots;      // of the points, and of one more
  // For a cosine transform in one pass: the float that each sample is, counted through the slots.
  const int *in_cells, *out_cells;
  const float *pair_roots, *chirp, *filter, *cosine_roots;
};

struct CpuPass {
  CpuLineFft line_fft;
  Port in, out;
  int n, inner, outer, bundle;
  Twiddle twiddle;
  int twiddle_length;
  bool alone, chirped;
  float scale, edge, power;
  const float* weights;
  const Dim* dims;
  int rank;
  Filterbank bank;
  float first;
};

struct CpuArrays {
  const void* in;
  void* out;
  const float* filter = nullptr;
  const float* window = nullptr;  // a value for each position, and a spare vector's worth
  const float* bank = nullptr;
  const int* bands = nullptr;
  float* scratch = nullptr;
};

// Transforms [first, end), in tiles that do not cross multiples of `row` from the first.
struct CpuRun {
  int64_t first, end, row;
  int64_t origin;  // the transform that a dense output starts with

  MK_INLINE int64_t tiles() const { return (end - first) / row * ceil_div(row, tile_lines); }
  MK_INLINE CpuRun tile(int64_t index) const {
    int64_t per_row = ceil_div(row, tile_lines), column = index % per_row * tile_lines;
    int64_t start = first + index / per_row * row + column;
    int64_t count = row - column < tile_lines ? row - column : tile_lines;
    return {start, start + count, count, origin};
  }
};

// For the lines, and for their filters.
constexpr int cpu_buffers = 2;

// A pass that is alone has tiles of transforms. Others run on one transform or bundle, and have
// tiles of its lines.
MK_INLINE int64_t tile_count(const CpuPass& pass, const CpuRun& run) {
  if (pass.alone) return run.tiles();
  return (pass.bundle > 1 ? pass.inner : ceil_div(pass.inner, tile_lines)) * pass.outer;
}

// Of the buffers, and of the rows in which lines that are not plain are put together.
MK_INLINE size_t work_bytes(const CpuLineFft& line_fft) {
  return size_t(cpu_buffers * line_fft.slots + line_fft.length + 2 * tile_lines) * tile_lines * 8;
}

using CpuKernel = void (*)(const CpuPass&, const CpuArrays&, const CpuRun&, int64_t first_part,
                           int64_t end_part, void* work);

}  // namespace mk::fft

namespace mk {
MK_DECLARE_VARIANTS(fft::CpuKernel, fft_kernel)
}
