// The first few of a long row, from one pass over it. They lie in as few runs of C::span
// neighbours: those whose own first keys come first. So only those runs are read again, as in
// Gaihre and others, "Dr. Top-k" (2021). The work does not depend on the order of the values.
#pragma once

#include "metal/select/pivot.h"
#include "metal/select/sort.h"

namespace mk {
namespace selection {

// Keys in threadgroup memory, which a Histogram can count as it does a row's.
template <typename C>
struct Shortlist {
  using Key = typename C::Key;

  threadgroup Key* keys;

  MK_INLINE Run<C> load(uint first, uint end) const thread {
    Run<C> run = Run<C>::within(first, end);
    Pack<Key, C::run> pack = read_pack<C::run>(keys + (first < end ? first : 0));
    MK_UNROLL
    for (int e = 0; e < C::run; e++) run.keys[e] = pack.values[e];
    return run;
  }

  MK_INLINE uint weight(const thread Run<C>& run, int e) const thread { return run.has(e); }

  // Lists the places of the keys up to the header's rank, in the order that they have here.
  MK_INLINE void choose(constant Header& header, uint count, Histogram<C> histogram,
                        threadgroup uint* places) const thread {
    Pivot<C> pivot = histogram.find(header, *this, count);
    uint wanted_equal = pivot.rank + 1 - pivot.before;
    for (uint first = 0; first < count; first += C::team * C::run) {
      Run<C> run = load(first + histogram.team.member * C::run, count);
      Counts before = pivot.pass(run, histogram.team);
      MK_UNROLL
      for (int e = 0; e < C::run; e++) {
        if (!run.has(e) || run.keys[e] > pivot.key) continue;
        uint place = before.below + min(before.equal, wanted_equal);
        if (run.keys[e] < pivot.key ? ++before.below : before.equal++ < wanted_equal)
          places[place] = run.first + e;
      }
    }
    barrier();
  }
};

template <typename C>
MK_INLINE void by_runs(const device typename C::Bits* values, device typename C::Out* out,
                       device uint* out_indices, constant Params<C::rank>& params,
                       threadgroup float* memory, Position position) {
  using Key = typename C::Key;
  constexpr uint lanes = C::span / C::run, round = C::team * C::run;
  constant Header& header = params.header;
  uint count = header.rank + 1, member = position.index;
  threadgroup uint* words = reinterpret_cast<threadgroup uint*>(memory);
  Histogram<C> histogram = Histogram<C>::in(words, member);
  threadgroup uint *runs = words + C::histogram_words, *places = runs + C::most_chosen;
  Shortlist<C> list = {reinterpret_cast<threadgroup Key*>(places + C::most_chosen)};
  Row<C> all = {values, values, &params}, row = all;
  row.select(header.first_group + position.group);

  for (uint first = 0; first < header.length; first += C::batch * round) {
    Key least[C::batch];
    MK_UNROLL
    for (uint i = 0; i < C::batch; i++) {
      // Past the end, the last values are loaded again. They belong to the last run.
      Run<C> run = row.load(first + i * round + member * C::run, header.length);
      least[i] = run.keys[0];
      MK_UNROLL
      for (int e = 1; e < C::run; e++) least[i] = min(least[i], run.keys[e]);
    }
    MK_UNROLL
    for (uint i = 0; i < C::batch; i++) {
      uint at = first + i * round + member * C::run;
      Key of_run = Team<C>::template least_of_lanes<lanes>(least[i]);
      if (member % lanes == 0 && at < header.length) list.keys[at / C::span] = of_run;
    }
  }
  list.choose(header, (header.length - 1) / C::span + 1, histogram, runs);

  for (uint at = member * C::run; at < count * C::span; at += round) {
    Run<C> run = row.load(runs[at / C::span] * C::span + at % C::span, header.length);
    Pack<Key, C::run> pack;
    MK_UNROLL
    for (int e = 0; e < C::run; e++) pack.values[e] = run.keys[e];
    write_pack(pack, list.keys + at);
  }
  uint last_run = min(header.length - runs[header.rank] * C::span, uint(C::span));
  list.choose(header, header.rank * C::span + last_run, histogram, places);

  for (uint i = member; i < count; i += C::team) {
    uint at = places[i], place = 0;
    Key key = list.keys[at];
    for (uint j = 0; j < count; j++)
      place += j < i ? list.keys[places[j]] <= key : list.keys[places[j]] < key;
    write_sorted<C>(all, header.first_group + position.group, place, key,
                    runs[at / C::span] * C::span + at % C::span, out, out_indices);
  }
}

}  // namespace selection
}  // namespace mk
