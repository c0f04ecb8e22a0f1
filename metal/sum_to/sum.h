// Sums a, or a * b, over some dimensions. The result is (shares, outputs).
#pragma once

#include "portable/threads.h"
#include "sum_to/params.h"

namespace mk {
namespace sum_to {

template <typename Index, int Rank>
MK_INLINE Place walk(constant Dim* dims, Index index, Place at) {
  MK_UNROLL
  for (int d = 0; d < Rank; d++) {
    int64_t coordinate = int64_t(d + 1 < Rank ? index % Index(dims[d].extent) : index);
    index /= Index(dims[d].extent);
    at.a += coordinate * dims[d].a_stride;
    at.b += coordinate * dims[d].b_stride;
    at.row += uint(coordinate) * dims[d].row_step;
    at.column += uint(coordinate) * dims[d].column_step;
  }
  return at;
}

template <typename C>
MK_INLINE void sum(const device typename C::A* a, const device typename C::B* b,
                   device typename C::Out* out,
                   constant Params<C::kept_rank + C::summed_rank>& params,
                   threadgroup float* memory, Position position) {
  using Index = typename C::Index;
  constexpr uint helpers = C::threads / C::outputs;
  constexpr int batch = 8;
  Index outputs = Index(params.header.outputs);
  Index tiles = (outputs + C::outputs - 1) / C::outputs;
  Index group = Index(params.header.first_group) + position.group;
  Index output = group % tiles * C::outputs + position.index % C::outputs;
  Index share = group / tiles;
  Index end = min(Index(params.header.terms), (share + 1) * Index(params.header.share));

  float total = 0.0f;
  if (output < outputs) {
    Place first = walk<Index, C::kept_rank>(params.dims, output, Place{0, 0, 0, 0});
    Index term = share * Index(params.header.share) + position.index / C::outputs;
    for (; term < end; term += batch * helpers) {
      float partial = 0.0f;
      MK_UNROLL
      for (int i = 0; i < batch; i++) {
        Index next = term + i * helpers;
        Place at =
            walk<Index, C::summed_rank>(params.dims + C::kept_rank, min(next, end - 1), first);
        bool inside =
            !C::blocked || (at.row < params.header.rows && at.column < params.header.columns);
        if (!inside) at = first;
        float value = C::product ? float(a[at.a]) * float(b[at.b]) : float(a[at.a]);
        partial += next < end && inside ? value : 0.0f;
      }
      total += partial;
    }
  }
  MK_UNROLL
  for (uint active = C::threads / 2; active >= C::outputs; active /= 2) {
    if (position.index >= active && position.index < 2 * active) memory[position.index] = total;
    barrier();
    if (position.index < active) total += memory[position.index + active];
  }
  if (position.index < C::outputs && output < outputs) {
    out[int64_t(share) * params.header.outputs + int64_t(output)] = typename C::Out(total);
  }
}

}  // namespace sum_to
}  // namespace mk
