// One thread's share of bringing a step of a quantized operand into threadgroup memory. `load` asks
// for its runs, and `deliver` decodes them, so that the product sees an ordinary wide tile.
#pragma once

#include "metal/matmul/gemm/schedule.h"
#include "metal/portable/tile_layout.h"

namespace mk {
namespace gemm {

template <typename C, typename Shape>
struct QuantizedLoader {
  using T = typename C::T;
  using Run = quantized::Run<typename C::Format>;
  MK_CONST uint chunk = 16 / sizeof(T);
  MK_CONST uint runs = Shape::lines * Shape::depth / Run::length;
  MK_CONST int count = ceil_div(runs, C::threads);
  // Neighbouring threads fill a panel's rows, and so write to different banks.
  MK_CONST uint per_row = Shape::Layout::width / Run::length;
  MK_CONST uint rows = Shape::along_k ? Shape::lines : Shape::depth;

  uint index;
  uint lines[count];
  Run pending[count];

  MK_INLINE void start(const thread Operands<C>& operands, const thread Tile<C>& tile,
                       uint thread_index) thread {
    index = thread_index;
    // Lines past the edge repeat the last ones. Their results are never stored.
    uint last = operands.n() - (Shape::along_k ? 1 : Run::length);
    MK_UNROLL
    for (int i = 0; i < count; i++)
      lines[i] = min(tile.column((Shape::along_k ? row(i) : column(i)) % Shape::lines), last);
  }

  MK_INLINE void load(const thread Operands<C>& operands, Step<C> step, threadgroup T*) thread {
    MK_UNROLL
    for (int i = 0; i < count && !is_idle(); i++) {
      uint depth = step.depth(Shape::along_k ? column(i) : row(i));
      bool present = depth < operands.k() && operands.rhs_scale(depth, lines[i]) != 0.0f;
      pending[i].load(present, source(operands, lines[i], depth));
      // A load has one step to arrive, which is too short for the main memory.
      uint later = depth + C::prefetched_steps * Shape::depth;
      if (C::prefetched_steps > 0 && later < operands.k())
        prefetch(source(operands, lines[i], later).words);
    }
  }

  MK_INLINE void deliver(threadgroup T* to) const thread {
    MK_UNROLL
    for (int i = 0; i < count && !is_idle(); i++) {
      MK_UNROLL
      for (uint first = 0; first < Run::length; first += chunk)
        pending[i].write_chunk(first, to + Shape::Layout::offset(row(i), column(i) + first));
    }
  }

  static MK_INLINE quantized::Source<typename C::Format> source(const thread Operands<C>& operands,
                                                                uint line, uint depth) {
    return Shape::along_k ? operands.run_at(line, depth) : operands.run_at(depth, line);
  }

  MK_INLINE bool is_idle() const thread { return runs < C::threads && index >= runs; }

  // Of this thread's run i, in the tile's layout.
  MK_INLINE uint row(int i) const thread { return (index + i * C::threads) / per_row % rows; }
  MK_INLINE uint column(int i) const thread {
    uint panel = Shape::along_k ? 0 : (index + i * C::threads) / per_row / rows;
    return (panel * per_row + index % per_row) * Run::length;
  }
};

}  // namespace gemm
}  // namespace mk
