// One thread's share of bringing a step of a quantized operand into threadgroup memory, where the
// product finds an ordinary wide tile. `load` does that at once. Or `stage` starts to copy the
// runs, and `deliver` decodes them later. A thread decodes what it copied, so that takes no
// barrier.
#pragma once

#include "metal/matmul/gemm/schedule.h"
#include "metal/quantized/staging.h"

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

  using Staging =
      quantized::Staging<typename C::Format, runs, C::stages - C::lag, C::scales_per_step>;

  uint index;
  uint lines[count];

  MK_INLINE void start(const thread Operands<C>& operands, const thread Tile<C>& tile,
                       uint thread_index) thread {
    index = thread_index;
    // Lines past the edge repeat the last ones. Their results are never stored.
    uint last = operands.n() - (Shape::along_k ? 1 : Run::length);
    MK_UNROLL
    for (int i = 0; i < count; i++)
      lines[i] = min(tile.column((Shape::along_k ? row(i) : column(i)) % Shape::lines), last);
  }

  MK_INLINE void load(const thread Operands<C>& operands, Step<C> step,
                      threadgroup T* to) const thread {
    MK_UNROLL
    for (int i = 0; i < count && !is_idle(); i++) {
      Run run;
      run.load(is_present(operands, step, i), source(operands, step, i));
      write(run, i, to);
    }
  }

  MK_INLINE void stage(const thread Operands<C>& operands, Step<C> step, uint number, uint slot,
                       threadgroup uint* memory) const thread {
    MK_UNROLL
    for (int i = 0; i < count && !is_idle(); i++) {
      Staging staging = {memory, index + i * C::threads};
      staging.start_copies(is_present(operands, step, i), source(operands, step, i), number, slot);
    }
  }

  MK_INLINE void deliver(const thread Operands<C>& operands, Step<C> step, uint number, uint slot,
                         threadgroup uint* memory, threadgroup T* to) const thread {
    MK_UNROLL
    for (int i = 0; i < count && !is_idle(); i++) {
      Staging staging = {memory, index + i * C::threads};
      write(staging.read(is_present(operands, step, i), source(operands, step, i), number, slot), i,
            to);
    }
  }

  MK_INLINE uint depth(Step<C> step, int i) const thread {
    return step.depth(Shape::along_k ? column(i) : row(i));
  }

  MK_INLINE bool is_present(const thread Operands<C>& operands, Step<C> step, int i) const thread {
    // The walk has skipped the steps that a tile of one block does not keep.
    return (C::whole_steps || depth(step, i) < operands.k()) &&
           (C::piece == C::wide ||
            operands.rhs_scale(min(depth(step, i), operands.k() - 1), lines[i]) != 0.0f);
  }

  MK_INLINE quantized::Source<typename C::Format> source(const thread Operands<C>& operands,
                                                         Step<C> step, int i) const thread {
    return Shape::along_k ? operands.run_at(lines[i], depth(step, i))
                          : operands.run_at(depth(step, i), lines[i]);
  }

  MK_INLINE void write(Run run, int i, threadgroup T* to) const thread {
    MK_UNROLL
    for (uint first = 0; first < Run::length; first += chunk)
      run.write_chunk(first, to + Shape::Layout::offset(row(i), column(i) + first));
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
