// Stands in for Pipeline when the wide operand is quantized along k. Its codes are staged as they
// are, and each lane decodes its own fragments from them. So decoded values never pass through
// threadgroup memory, whose bandwidth the matrix units need.
//
// A step is four products. While one runs, the next one's fragments are decoded, and the step's one
// barrier is behind the first. So the matrix units always have work in their queue.
#pragma once

#include "metal/matmul/gemm/loader.h"
#include "metal/matmul/gemm/quantized_loader.h"
#include "metal/portable/tile_product.h"

namespace mk {
namespace gemm {

template <typename C>
struct FragmentPipeline {
  using T = typename C::T;
  using Wide = WideTile<C>;
  using Narrow = NarrowTile<C>;
  using Codes = QuantizedLoader<C, Wide>;
  using Run = typename Codes::Run;
  MK_CONST int products = Wide::depth / 16, per_run = Run::length / 16, rows = 2 * C::strips;

  TileProduct<C, Wide, Narrow, C::strips> product;
  Codes wide;
  Loader<C, Narrow, false> narrow;
  threadgroup T* memory;
  uint line, lane;
  uint columns[rows];
  Run runs[Codes::per_row][rows];
  uint fragments[products][C::strips][4];

  MK_INLINE threadgroup T* narrow_tile(uint stage) const thread {
    return memory + stage * Narrow::Layout::size;
  }
  MK_INLINE threadgroup uint* staged_runs() const thread {
    return reinterpret_cast<threadgroup uint*>(narrow_tile(C::stages));
  }
  MK_INLINE uint line_of(int row) const thread {
    return line + row / 2 * 64 + row % 2 * 8 + fragment_row(lane);
  }

  MK_INLINE void add_term(const thread Operands<C>& operands, const thread Tile<C>& tile) thread {
    if (operands.k() == 0) return;
    MK_UNROLL
    for (int r = 0; r < rows; r++) columns[r] = min(tile.column(line_of(r)), operands.n() - 1);
    MK_NO_UNROLL
    for (uint number = 0; number < C::stages - 1; number++) {
      MK_UNROLL
      for (int part = 0; part < 3; part++) fetch(operands, part, number, number);
    }
    share_copies<C::stages - 2>();
    MK_UNROLL
    for (int i = 0; i < Codes::per_row; i++) read_runs(operands, i, 0, 0);
    decode(0);
    uint steps = (operands.k() - 1) / Wide::depth + 1;
    MK_NO_UNROLL
    for (uint number = 0, stage = 0, before = C::stages - 1; number < steps; number++) {
      uint next = stage + 1 == C::stages ? 0 : stage + 1;
      MK_UNROLL
      for (int i = 0; i < products; i++) {
        product.add_fragments(fragments[i], narrow_tile(stage), 16 * i, lane);
        // With more than one left running, ptxas would serialize them all.
        product.template wait_for_fragments<1>();
        // After the last step this decodes what happens to be there, and nothing reads that.
        decode((i + 1) % products);
        // Then all are past the step before, and have the next one.
        if (i == 0) share_copies<C::stages - 3>();
        MK_UNROLL
        for (int j = 0; j < Codes::per_row / 2 && i % 2 == 1; j++)
          read_runs(operands, i / 2 * Codes::per_row / 2 + j, number + 1, next);
        if (i > 0) fetch(operands, i - 1, number + C::stages - 1, before);
      }
      before = stage, stage = next;
    }
    wait_for_copies<0>();
    product.template wait<0>();
  }

  template <int Pending>
  MK_INLINE void share_copies() thread {
    wait_for_copies<Pending>();
    product.share();
    barrier();
  }

  // A step's codes, and then the two halves of its narrow tile.
  MK_INLINE void fetch(const thread Operands<C>& operands, int part, uint number,
                       uint stage) thread {
    Step<C> step = {{number * Wide::depth}};
    if (part > 0) {
      narrow.load(operands, step, narrow_tile(stage), part - 1, 2);
    } else if (step.starts[0] < operands.k()) {
      wide.stage(operands, step, number, stage, staged_runs());
    }
    if (part == 2) commit_copies();
  }

  // Run i of each of this lane's rows.
  MK_INLINE void read_runs(const thread Operands<C>& operands, int i, uint number,
                           uint stage) thread {
    uint depth = number * Wide::depth + i * Run::length;
    MK_UNROLL
    for (int r = 0; r < rows; r++) {
      typename Codes::Staging staging = {staged_runs(), line_of(r) * Codes::per_row + i};
      runs[i][r] = staging.read(C::whole_steps || depth < operands.k(),
                                operands.run_at(columns[r], depth), number, stage);
    }
  }

  MK_INLINE void decode(int i) thread {
    MK_UNROLL
    for (int r = 0; r < rows; r++) {
      Run own = runs[i / per_run][r].from_value(fragment_column(lane));
      MK_UNROLL
      for (int h = 0; h < 2; h++)
        fragments[i][r / 2][r % 2 + 2 * h] = own.template pair<T>(i % per_run * 8 + 4 * h);
    }
  }
};

}  // namespace gemm
}  // namespace mk
