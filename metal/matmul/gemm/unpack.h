// Decodes the quantized matrix b into `out`, row after stored row.
#pragma once

#include "metal/matmul/operands.h"
#include "metal/portable/tile_layout.h"

namespace mk {
namespace gemm {

template <typename C>
MK_INLINE void unpack(MK_PRODUCT_ARGUMENTS) {
  using T = typename C::T;
  using Run = quantized::Run<typename C::Format>;
  constexpr uint chunk = 16 / sizeof(T), size = C::threads * Run::length, width = 8 * chunk;
  using Layout = Panels<T, size / width, width>;
  matmul::Operands<C> operands = MK_OPERANDS;
  uint length = C::quantized_along_k ? params.header.k : params.header.n;
  uint end = params.header.k * params.header.n;
  uint first = (uint(params.header.first_group) + position.group) * size;

  // The values pass through threadgroup memory, so that neighbouring threads store neighbours.
  threadgroup T* tile = reinterpret_cast<threadgroup T*>(memory);
  uint own = position.index * Run::length;
  Run run;
  run.load(first + own < end, operands.run_at((first + own) / length, (first + own) % length));
  MK_UNROLL
  for (uint i = 0; i < Run::length; i += chunk)
    run.write_chunk(i, tile + Layout::offset(own / width, own % width + i));
  barrier();
  MK_UNROLL
  for (uint at = position.index * chunk; at < size; at += C::threads * chunk) {
    if (first + at < end)
      store_pack(read_pack<chunk>(tile + Layout::offset(at / width, at % width)), out + first + at);
  }
}

}  // namespace gemm
}  // namespace mk
