// What the CPU's SIMD variants are told about attention. Plain data; see
// csrc/runtime/simd/vector.h.
#pragma once

#include "csrc/quantized/format.h"
#include "csrc/runtime/cpu/isa.h"
#include "csrc/runtime/element.h"
#include "metal/attention/params.h"

namespace mk::attention {

struct CpuAttention {
  const void* data[roles];  // null for an absent array
  Element elements[roles];
  Header header;
  const BatchDim* dims;
  int rank;
  int key_heads, key_size, value_size;
  int cell, block_shift, packed_heads;
  quantized::Format key_format, value_format;

  // Each line has this many tasks, whose float32 results are joined afterwards. In decoding they
  // split the keys, and in the backward pass they take the tiles of queries in turn.
  int parts;
  float* partial;
};

struct CpuPass {
  void (*run_tasks)(const CpuAttention& job, int64_t begin, int64_t end, void* scratch);
  void (*join)(const CpuAttention& job, int64_t begin, int64_t end);
};

struct CpuKernel {
  // A task is a row of cells.
  void (*classify)(const CpuAttention& job, int64_t begin, int64_t end);
  // A task is a tile of a line's rows.
  CpuPass forward;
  // A task is a part of a line, or of one query's list. `join` takes all parts of one.
  CpuPass decode;
  // A task is a part of a head of the keys. `join` takes those heads' keys, into role_out and
  // role_second_out.
  CpuPass backward;
};

constexpr int tile_rows = 64;
// Not a power of two, or a tile's rows would share cache sets.
constexpr int tile_pitch = tile_rows + 16;

constexpr int padded(int size) {
  return (size + 15) & -16;
}

constexpr int64_t scratch_floats(int key_size, int value_size) {
  return (6 * (padded(key_size) + padded(value_size) + 32) + 6 * tile_rows) * tile_pitch;
}

}  // namespace mk::attention

namespace mk {
MK_DECLARE_VARIANTS(attention::CpuKernel, attention_kernel)
}
