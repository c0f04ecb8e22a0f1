// Copies an operand so that each of its lines starts a chunk, and ends in zeros.
#pragma once

#include "metal/matmul/params.h"
#include "metal/portable/threads.h"
#include "metal/portable/wide.h"

namespace mk {
namespace gemm {

template <typename C>
MK_INLINE void realign(const device typename C::T* in, device typename C::T* out,
                       constant matmul::CopyParams<C::rank>& params, threadgroup float*,
                       Position position) {
  using Index = typename C::Index;
  constexpr uint chunk = 16 / sizeof(typename C::T);
  Index number = (Index(params.header.first_group) + position.group) * C::threads + position.index;
  if (number >= Index(params.header.chunks)) return;
  uint length = uint(params.dims[0].extent), per_line = (length + chunk - 1) / chunk;
  uint first = uint(number % per_line) * chunk;
  Index line = number / per_line;
  MK_UNROLL
  for (int d = 1; d < C::rank; d++) {
    Index extent = Index(params.dims[d].extent);
    in += int64_t(d + 1 < C::rank ? line % extent : line) * params.dims[d].stride;
    line /= extent;
  }
  int64_t gap = params.dims[0].stride;
  store_pack(gather_pack<chunk>(in + first * gap, gap, length - first),
             out + int64_t(number) * chunk);
}

}  // namespace gemm
}  // namespace mk
