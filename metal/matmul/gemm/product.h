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

template <typename C>
struct Pipeline {
  using T = typename C::T;
  using Wide = WideTile<C>;
  using Narrow = NarrowTile<C>;
  MK_CONST uint stage_size = Wide::Layout::size + Narrow::Layout::size;
  // Steps on their way while one is multiplied. C::lag more stages are still being read.
  MK_CONST int ahead = C::stages - 1 - C::lag;
  // Whether a step of the wide operand is delivered only as the next one is loaded.
  MK_CONST bool delivers_late = C::quantizes_b && ahead > 1;

  TileProduct<C, Wide, Narrow, C::strips> product;
  typename Either<C::quantizes_b, QuantizedLoader<C, Wide>, Loader<C, Wide, true> >::Type wide;
  Loader<C, Narrow, false> narrow;
  Walk<C> walk;
  threadgroup T* memory;
  uint line, lane;

  MK_INLINE void add_term(const thread Operands<C>& operands, const thread Tile<C>& tile) thread {
    walk.start(operands, tile, lane);
    Step<C> steps[ahead + 1];
    MK_UNROLL
    for (int i = 0; i < ahead || i == 0; i++) steps[i] = fetch(operands, tile, i, i == 0);
    if (steps[0].starts[0] >= operands.k()) return;
    for (uint stage = 0;; stage = stage + 1 == C::stages ? 0 : stage + 1) {
      wait_for_copies<(ahead > 0 ? ahead - 1 : 0)>();
      MK_UNROLL
      for (int i = 0; i < narrow.count && !narrow.is_idle(); i++)
        product.prepare(memory + stage * stage_size + Wide::Layout::size + narrow.offset(i));
      product.share();
      barrier();
      // Whichever of the two is asynchronous starts first.
      constexpr bool multiply_first = ahead == 0 || (C::wgmma && !C::scales_steps);
      if constexpr (multiply_first) multiply(operands, tile, steps[0], stage);
      if constexpr (ahead == 0) {
        product.template wait<0>();
        barrier();
      }
      steps[ahead] = fetch(operands, tile, (stage + ahead) % C::stages, false);
      if constexpr (!multiply_first) multiply(operands, tile, steps[0], stage);
      MK_UNROLL
      for (int i = 0; i < ahead; i++) steps[i] = steps[i + 1];
      if (steps[0].starts[0] >= operands.k()) break;
      product.template wait<C::lag>();
    }
    product.template wait<0>();
  }

  MK_INLINE Step<C> fetch(const thread Operands<C>& operands, const thread Tile<C>& tile,
                          uint stage, bool is_first) thread {
    if (delivers_late && !is_first)
      wide.deliver(memory + (stage == 0 ? C::stages - 1 : stage - 1) * stage_size);
    Step<C> step = walk.next(operands, tile, lane);
    if (step.starts[0] < operands.k()) {
      wide.load(operands, step, memory + stage * stage_size);
      narrow.load(operands, step, memory + stage * stage_size + Wide::Layout::size);
      if (!delivers_late) wide.deliver(memory + stage * stage_size);
    }
    commit_copies();
    return step;
  }

  MK_INLINE void multiply(const thread Operands<C>& operands, const thread Tile<C>& tile,
                          Step<C> step, uint stage) thread {
    const threadgroup T* left = memory + stage * stage_size;
    const threadgroup T* right = left + Wide::Layout::size;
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
