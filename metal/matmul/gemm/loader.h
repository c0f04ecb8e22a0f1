// One thread's share of bringing an operand's step into threadgroup memory.
#pragma once

#include "metal/matmul/gemm/schedule.h"
#include "metal/portable/tile_layout.h"

namespace mk {
namespace gemm {

template <typename C>
using NarrowTile = OperandTile<typename C::T, C::narrow, C::a_along_k, C::step_bytes>;
template <typename C>
using WideTile = OperandTile<typename C::T, C::wide, C::b_along_k, C::step_bytes>;

// Neighbouring threads take neighbouring chunks of the operand's contiguous side.
template <typename C, typename Shape, bool IsWide>
struct Loader {
  using T = typename C::T;
  MK_CONST uint chunk = 16 / sizeof(T);
  MK_CONST uint per_row = (Shape::along_k ? Shape::depth : Shape::lines) / chunk;
  MK_CONST uint chunks = Shape::lines * Shape::depth / chunk;
  MK_CONST int count = ceil_div(chunks, C::threads);
  MK_CONST int line_count = Shape::along_k ? count : 1;
  MK_CONST bool packed = IsWide ? C::b_packed : C::a_packed;

  MK_CONST uint row_step = C::threads / per_row;

  uint row, column;  // of this thread's first chunk, in the tile's layout
  uint lines[line_count];

  MK_INLINE void start(const thread Operands<C>& operands, const thread Tile<C>& tile,
                       uint index) thread {
    row = index / per_row;
    column = index % per_row * chunk;
    MK_UNROLL
    for (int i = 0; i < line_count; i++) {
      uint line = Shape::along_k ? (row + i * row_step) % Shape::lines : column;
      lines[i] = IsWide ? tile.column(line) : tile.first_row + line;
    }
  }

  MK_INLINE void load(const thread Operands<C>& operands, Step<C> step,
                      threadgroup T* to) const thread {
    int64_t line_stride =
        IsWide ? operands.column_stride(matmul::role_b) : operands.row_stride(matmul::role_a);
    int64_t k_stride =
        IsWide ? operands.row_stride(matmul::role_b) : operands.column_stride(matmul::role_a);
    if (packed && Shape::along_k) k_stride = 1;
    if (packed && !Shape::along_k) line_stride = 1;
    if (is_idle()) return;
    const device T* from;
    if constexpr (IsWide) {
      from = operands.b;
    } else {
      from = operands.a;
    }
    if (!Shape::along_k) from = as_base(from + lines[0] * line_stride);
    MK_UNROLL
    for (int i = 0; i < count; i++) {
      uint line = lines[Shape::along_k ? i : 0];
      uint depth = Shape::along_k ? step.depth(column) : step.depth(i * row_step, row, row_step);
      // Reading the last line again in place of those past the edge would make all cores queue for
      // it.
      bool present = depth < operands.k() && line < extent(operands);
      if (IsWide && C::has_rhs_mask) present = present && operands.rhs_scale(depth, line) != 0.0f;
      if (!IsWide && C::stack > 1) present = present && operands.lhs_scale(line, depth) != 0.0f;
      const device T* source =
          (Shape::along_k ? as_base(from + line * line_stride) : from) + depth * k_stride;
      threadgroup T* target = to + offset(i);
      if constexpr (packed) {
        copy_chunk(source, present, target);
      } else {
        uint size = Shape::along_k ? operands.k() - depth : extent(operands) - line;
        copy_elements(source, Shape::along_k ? k_stride : line_stride, present ? size : 0, target);
      }
    }
  }

  MK_INLINE bool is_idle() const thread { return chunks < C::threads && row >= chunks / per_row; }

  // Of this thread's chunk i.
  MK_INLINE uint offset(int i) const thread {
    return row_step % 8 == 0
               ? Shape::Layout::offset(row, column) + Shape::Layout::offset(i * row_step, 0)
               : Shape::Layout::offset(row + i * row_step, column);
  }

  static MK_INLINE uint extent(const thread Operands<C>& operands) {
    return IsWide ? operands.n() : operands.m();
  }
};

}  // namespace gemm
}  // namespace mk
