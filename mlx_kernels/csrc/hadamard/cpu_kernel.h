// What the CPU's SIMD variants are told about a pass. Plain data only; see
// csrc/runtime/simd/vector.h.
#pragma once

#include "csrc/runtime/cpu/isa.h"
#include "csrc/runtime/element.h"

namespace mk::hadamard {

// A large H_m is applied through tables of the 16 signed sums of four inputs, for this many
// groups of four at a time. A lookup entry is lookup_unit times the index of a vector there.
constexpr int table_groups = 16;
constexpr int lookup_unit = 8;

// Tiles are laid out for the widest vector, so every variant walks them alike.
constexpr int widest_lanes = 16;

// An array of at most 2^63 elements has at most this many dimensions above size 1.
constexpr int max_rank = 64;

// Strides follow CpuPass::extents.
struct Operand {
  void* data;
  Element element;
  int64_t axis_stride;
  int64_t strides[max_rank];
};

struct CpuPass {
  Operand in, signs, out;
  int64_t extents[max_rank];  // the columns' dimensions and then the rows', innermost first
  int column_rank, row_rank;
  int64_t columns, rows, length;
  int order;
  const uint16_t* lookup;
  bool transposed, signs_before, signs_after, in_is_dense, rows_share_signs;
  double scale;

  // In its buffer a tile is [tile_rows / interleave][order][interleave][2^k][tile_columns].
  // Rows are interleaved where a run of 2^k is too short to fill a vector.
  int64_t tile_rows, tile_columns, interleave;
};

struct CpuKernel {
  size_t (*scratch_bytes)(const CpuPass& pass);
  void (*transform_tiles)(const CpuPass& pass, int64_t begin, int64_t end, void* scratch);
};

}  // namespace mk::hadamard

namespace mk {
MK_DECLARE_VARIANTS(hadamard::CpuKernel, hadamard_kernel)
}
