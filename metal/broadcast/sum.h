// Sums a, or a * b, over some dimensions. The result is (shares, outputs).
//
// A threadgroup takes C::repeats runs of C::outputs outputs, and a thread C::batch terms at a time.
#pragma once

#include "metal/broadcast/params.h"
#include "metal/portable/threads.h"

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
MK_INLINE float sum_of_batch(const device typename C::A* a, const device typename C::B* b,
                             constant Params<C::kept_rank + C::summed_rank>& params, Place first,
                             typename C::Index term, typename C::Index end) {
  using Index = typename C::Index;
  float total = 0.0f;
  MK_UNROLL
  for (int i = 0; i < C::batch; i++) {
    Index next = term + i * (C::threads / C::outputs);
    Place at = walk<Index, C::summed_rank>(params.dims + C::kept_rank, min(next, end - 1), first);
    bool inside = !C::blocked || (at.row < params.header.rows && at.column < params.header.columns);
    if (!inside) at = first;
    float value = C::product ? float(a[at.a]) * float(b[at.b]) : float(a[at.a]);
    total += next < end && inside ? value : 0.0f;
  }
  return total;
}

template <typename C>
MK_INLINE void sum(const device typename C::A* a, const device typename C::B* b,
                   device typename C::Out* out,
                   constant Params<C::kept_rank + C::summed_rank>& params,
                   threadgroup float* memory, Position position) {
  using Index = typename C::Index;
  constexpr uint helpers = C::threads / C::outputs, tile = C::outputs * C::repeats;
  static_assert(helpers == 1 || C::repeats == 1, "Helpers merge one run.");
  Index outputs = Index(params.header.outputs);
  Index tiles = (outputs + tile - 1) / tile;
  Index group = Index(params.header.first_group) + position.group;
  Index output = group % tiles * tile + position.index % C::outputs;
  Index share = group / tiles;
  Index end = min(Index(params.header.terms), (share + 1) * Index(params.header.share));

  // Outputs past the end repeat the last, and are not written.
  Place firsts[C::repeats];
  float totals[C::repeats] = {};
  MK_UNROLL
  for (int run = 0; run < C::repeats; run++) {
    firsts[run] = walk<Index, C::kept_rank>(
        params.dims, min(Index(output + run * C::outputs), Index(outputs - 1)), Place{0, 0, 0, 0});
  }
  Index term = share * Index(params.header.share) + position.index / C::outputs;
  for (; output < outputs && term < end; term += C::batch * helpers) {
    MK_UNROLL
    for (int run = 0; run < C::repeats; run++)
      totals[run] += sum_of_batch<C>(a, b, params, firsts[run], term, end);
  }
  MK_UNROLL
  for (uint active = C::threads / 2; active >= C::outputs; active /= 2) {
    if (position.index >= active && position.index < 2 * active) memory[position.index] = totals[0];
    barrier();
    if (position.index < active) totals[0] += memory[position.index + active];
  }
  MK_UNROLL
  for (int run = 0; run < C::repeats; run++, output += C::outputs) {
    if (position.index < C::outputs && output < outputs)
      out[int64_t(share) * params.header.outputs + int64_t(output)] = typename C::Out(totals[run]);
  }
}

}  // namespace sum_to
}  // namespace mk
