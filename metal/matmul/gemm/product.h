// The block-masked matrix product: a tiled GEMM on the matrix units, whose operands pass through a
// pipeline of stages in threadgroup memory. It steps only through the blocks that the masks keep,
// as in Gray, Radford and Kingma, "GPU kernels for block-sparse weights" (2017).
#pragma once

#include "metal/matmul/gemm/loader.h"
#include "metal/matmul/gemm/output.h"
#include "metal/matmul/gemm/quantized_loader.h"
#include "metal/portable/tile_product.h"

namespace mk {
namespace gemm {

// Where a step is in each of the rings, and its number in the walk.
struct Stages {
  uint narrow, wide, slot, number;
};

template <typename C>
struct Pipeline {
  using T = typename C::T;
  using Wide = WideTile<C>;
  using Narrow = NarrowTile<C>;
  // Steps on their way while one is multiplied. C::lag more stages are still being read.
  MK_CONST int ahead = C::stages - 1 - C::lag;
  // Staged runs are a step further ahead. They are decoded just before their product, so few wide
  // tiles are needed.
  MK_CONST int lead = C::stages_runs, known = ahead + lead;
  MK_CONST int wide_stages = C::stages_runs ? 2 + C::lag : C::stages;

  TileProduct<C, Wide, Narrow, C::strips> product;
  typename Either<C::quantizes_b, QuantizedLoader<C, Wide>, Loader<C, Wide, true> >::Type wide;
  Loader<C, Narrow, false> narrow;
  Walk<C::unit, C::has_lhs_mask || C::has_rhs_mask> walk;
  threadgroup T* memory;
  uint line, lane;

  // The three rings in threadgroup memory.
  MK_INLINE threadgroup T* wide_tile(uint stage) const thread {
    return memory + stage * Wide::Layout::size;
  }
  MK_INLINE threadgroup T* narrow_tile(uint stage) const thread {
    return wide_tile(wide_stages) + stage * Narrow::Layout::size;
  }
  MK_INLINE threadgroup uint* staged_runs() const thread {
    return reinterpret_cast<threadgroup uint*>(narrow_tile(C::stages));
  }

  static MK_INLINE uint after(uint stage, uint count) { return stage + 1 == count ? 0 : stage + 1; }

  MK_INLINE void add_term(const thread Operands<C>& operands, const thread Tile<C>& tile) thread {
    walk.start(Units<C>{operands, tile}, lane);
    Step<C> steps[known + 1];
    MK_UNROLL
    for (int i = 0; i < known || i == 0; i++) {
      steps[i] = next_step(operands, tile);
      if (i == 0 && steps[0].starts[0] >= operands.k()) return;
      fetch_runs(operands, steps[i], i, i);
      if (i >= lead) fetch_tiles(operands, steps[i - lead], i - lead);
      commit_copies();
    }
    if constexpr (C::stages_runs) {
      wait_for_copies<ahead>();
      wide.deliver(operands, steps[0], 0, 0, staged_runs(), wide_tile(0));
    }
    // Whichever of the two is asynchronous starts first. Staggered, half of the simdgroups load
    // while the others multiply.
    bool multiply_first = ahead == 0 || (C::wgmma && !C::scales_steps);
    if (C::staggered) multiply_first = line < C::wide / 2;
    for (Stages at = {0, 0, 0, 0};;) {
      wait_for_copies<(ahead > 0 ? ahead - 1 : 0)>();
      MK_UNROLL
      for (int i = 0; i < narrow.count && !narrow.is_idle(); i++)
        product.prepare(narrow_tile(at.narrow) + narrow.offset(i));
      product.share();
      barrier();
      Stages next = {after(at.narrow, C::stages), after(at.wide, wide_stages),
                     after(at.slot, known), at.number + 1};
      if (!multiply_first) look_ahead(operands, tile, steps, at, next);
      multiply(operands, tile, steps[0], wide_tile(at.wide), narrow_tile(at.narrow));
      if constexpr (ahead == 0) {
        product.template wait<0>();
        barrier();
      }
      if (multiply_first) look_ahead(operands, tile, steps, at, next);
      MK_UNROLL
      for (int i = 0; i < known; i++) steps[i] = steps[i + 1];
      if (steps[0].starts[0] >= operands.k()) break;
      at = next;
      product.template wait<C::lag>();
    }
    product.template wait<0>();
  }

  MK_INLINE Step<C> next_step(const thread Operands<C>& operands,
                              const thread Tile<C>& tile) thread {
    Step<C> step;
    MK_UNROLL
    for (int u = 0; u < Step<C>::units; u++)
      step.starts[u] = walk.next(Units<C>{operands, tile}, lane);
    return step;
  }

  MK_INLINE void look_ahead(const thread Operands<C>& operands, const thread Tile<C>& tile,
                            thread Step<C>* steps, Stages at, Stages next) thread {
    steps[known] = next_step(operands, tile);
    fetch_runs(operands, steps[known], at.number + known, at.slot);
    fetch_tiles(operands, steps[ahead], (at.narrow + ahead) % C::stages);
    commit_copies();
    // After the last step this decodes what happens to be there, and nothing reads that.
    if constexpr (C::stages_runs)
      wide.deliver(operands, steps[1], next.number, next.slot, staged_runs(), wide_tile(next.wide));
  }

  MK_INLINE void fetch_runs(const thread Operands<C>& operands, Step<C> step, uint number,
                            uint slot) thread {
    if constexpr (C::stages_runs) {
      if (step.starts[0] < operands.k()) wide.stage(operands, step, number, slot, staged_runs());
    }
  }

  MK_INLINE void fetch_tiles(const thread Operands<C>& operands, Step<C> step, uint stage) thread {
    if (step.starts[0] >= operands.k()) return;
    if (!C::stages_runs) wide.load(operands, step, wide_tile(stage));
    narrow.load(operands, step, narrow_tile(stage));
  }

  MK_INLINE void multiply(const thread Operands<C>& operands, const thread Tile<C>& tile,
                          Step<C> step, const threadgroup T* left,
                          const threadgroup T* right) thread {
    if constexpr (C::scales_steps) {
      // Each block's product is scaled in float32, so half precision still rounds once.
      MK_UNROLL
      for (int i = 0; i < Step<C>::units * C::strips; i++) {
        uint u = i / C::strips, s = i % C::strips, depth = min(step.starts[u], operands.k() - 1);
        // With wgmma four simdgroups multiply together, so all or none must skip.
        float scale = operands.lhs_scale(tile.first_row, depth) *
                      operands.rhs_scale(depth, min(tile.column(line + 64 * s), operands.n() - 1));
        if (step.starts[u] >= operands.k()) continue;
        if (C::has_rhs_mask && (!C::wgmma || C::piece >= 64) && scale == 0.0f) continue;
        TileProduct<C, Wide, Narrow, 1> block;
        block.clear();
        block.template add<C::unit>(left, right, line + 64 * s, u * C::unit, lane);
        block.template wait<0>();
        MK_UNROLL
        for (int e = 0; e < C::narrow / 2; e++)
          product.sums[s][e / 4][e % 4] += scale * block.sums[0][e / 4][e % 4];
      }
    } else {
      product.template add<Wide::depth>(left, right, line, 0, lane);
    }
  }
};

template <typename C>
MK_INLINE void multiply_tile(const thread Operands<C>& operands, int64_t number,
                             threadgroup float* memory, uint index) {
  Tile<C> tile;
  tile.locate(operands, uint(number));
  if (C::segmented && tile.first_row >= operands.m()) return;
  tile.gather(operands, reinterpret_cast<threadgroup uint*>(memory + C::tile_bytes / 4), index);
  if constexpr (C::has_out_mask) {
    Output<C>::fill(operands, tile, index);
    if (tile.column(0) >= operands.n()) return;
  }

  Pipeline<C> pipeline;
  uint simdgroup = index / simd_lanes;
  pipeline.line = simdgroup / 4 * C::strips * 64 + simdgroup % 4 * 16;
  pipeline.lane = index % simd_lanes;
  pipeline.memory = reinterpret_cast<threadgroup typename C::T*>(memory);
  pipeline.wide.start(operands, tile, index);
  pipeline.narrow.start(operands, tile, index);
  pipeline.product.clear();
  for (uint term = 0; term < operands.terms(); term++) {
    Operands<C> one = operands;
    one.select_term(term);
    if (term > 0) barrier();
    pipeline.add_term(one, tile);
  }
  Output<C>::write(operands, tile, pipeline.product, pipeline.line,
                   reinterpret_cast<threadgroup typename C::Out*>(memory), index);
}

template <typename C>
MK_INLINE void product(MK_PRODUCT_ARGUMENTS) {
  MK_FOR_EACH_TILE(multiply_tile)
}

}  // namespace gemm
}  // namespace mk
