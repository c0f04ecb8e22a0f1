// The first few of a short row, which C::team lanes hold in their registers. Each turn takes the
// least keys that are left. So the results come in order, with no pivot to find and nothing to
// sort.
#pragma once

#include "metal/select/sort.h"
#include "metal/select/team.h"

namespace mk {
namespace selection {

template <typename C>
MK_INLINE void by_turns(const device typename C::Bits* values, device typename C::Out* out,
                        device uint* out_indices, constant Params<C::rank>& params,
                        threadgroup float* memory, Position position) {
  using Key = typename C::Key;
  constant Header& header = params.header;
  int64_t number =
      (header.first_group + position.group) * (C::threads / C::team) + position.index / C::team;
  Team<C> team = {reinterpret_cast<threadgroup uint*>(memory), position.index % C::team};
  Row<C> all = {values, values, &params}, row = all;
  row.select(min(number, header.rows - 1));
  Run<C> run = row.load(team.member * C::run, header.length);
  MK_UNROLL
  for (int e = 0; e < C::run; e++) run.keys[e] = run.has(e) ? run.keys[e] : ~Key(0);

  // Every lane must reach the shuffles, so teams that are done go on, and write nothing.
  uint taken = number < header.rows ? 0 : header.rank + 1;
  while (ballot(taken <= header.rank) != 0) {
    Key least = run.keys[0];
    MK_UNROLL
    for (int e = 1; e < C::run; e++) least = min(least, run.keys[e]);
    least = team.least(least);
    uint ties = 0;
    MK_UNROLL
    for (int e = 0; e < C::run; e++) {
      if (run.keys[e] == least) ties |= 1u << e, run.keys[e] = ~Key(0);
    }
    ties &= run.present, run.present &= ~ties;
    Sums sums = team.scan(popcount(ties));
    for (uint place = taken + sums.before; ties != 0 && place <= header.rank; ties &= ties - 1)
      write_sorted<C>(all, number, place++, least, run.first + ctz(ties), out, out_indices);
    taken += sums.total;
  }
}

}  // namespace selection
}  // namespace mk
