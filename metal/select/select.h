// The three ways to take a row: in the registers of a few lanes, with a threadgroup, and with
// several.
#pragma once

#include "metal/select/results.h"

namespace mk {
namespace selection {

// Slots of absent arrays hold another one.
#define MK_SELECTION_ARGUMENTS                                                            \
  const device typename C::Bits *values, const device typename C::Second *second,         \
      device typename C::Out *out, device typename C::Detail *details,                    \
      device typename C::Detail *further_details, device typename C::Fraction *fractions, \
      device typename C::Record *records, constant Params<C::rank>&params,                \
      threadgroup float *memory, Position position

template <typename C>
struct Selection {
  using Key = typename C::Key;

  Row<C> row;
  Results<C> results;
  Histogram<C> histogram;
  Pivot<C> pivot;

  MK_INLINE void start(int64_t number, threadgroup float* memory, uint member) thread {
    histogram = Histogram<C>::in(reinterpret_cast<threadgroup uint*>(memory), member);
    results.row = min(number, row.header().rows - 1), results.writes = number == results.row;
    row.select(results.row);
    pivot.start(row.header(), 1, 0);
  }

  // Returns the least key above the pivot.
  MK_INLINE Key write_range(uint first, uint end) thread {
    Team<C> team = histogram.team;
    Key next = ~Key(0);
    for (; first < end; first += C::team * C::run) {
      Run<C> run = row.load(first + team.member * C::run, end);
      results.add(row.header(), run, pivot, team, next);
    }
    return C::kind == kind_quantile ? team.least(next) : next;
  }

  MK_INLINE void finish(Key next) const thread {
    if constexpr (C::kind == kind_quantile) {
      if (results.writes && histogram.team.member == 0) results.write_quantile(pivot, next);
    }
  }
};

template <typename C>
MK_INLINE void in_registers(MK_SELECTION_ARGUMENTS) {
  Selection<C> s = {{values, second, &params}, {out, details, further_details, fractions}};
  s.start((params.header.first_group + position.group) * (C::threads / C::team) +
              position.index / C::team,
          memory, position.index % C::team);
  Team<C> team = s.histogram.team;
  Run<C> run = s.row.load(team.member * C::run, params.header.length);
  s.pivot.find_in_registers(s.row, run, team);
  auto next = ~typename C::Key(0);
  s.results.add(params.header, run, s.pivot, team, next);
  s.finish(C::kind == kind_quantile ? team.least(next) : next);
}

template <typename C>
MK_INLINE void in_threadgroup(MK_SELECTION_ARGUMENTS) {
  Selection<C> s = {{values, second, &params}, {out, details, further_details, fractions}};
  s.start(params.header.first_group + position.group, memory, position.index);
  s.pivot = s.histogram.find(params.header, s.row, params.header.length);
  s.finish(s.write_range(0, params.header.length));
}

// Each launch adds up the histograms that the one before it has left, and then counts the next
// digit. After the last digit it writes, and a quantile takes one more launch to join its splits.
// A thread has one bin.
template <typename C>
MK_INLINE void in_splits(MK_SELECTION_ARGUMENTS) {
  using Key = typename C::Key;
  using H = Histogram<C>;
  struct Record {
    // Stages take turns, since no barrier of ours orders device memory.
    Pivot<C> pivots[2];
    Key next;
  };
  static_assert(sizeof(Record) <= 4 * record_words && H::bins == C::team, "a split's layout");
  constexpr uint pitch = record_words + 2 * H::size;
  constant Header& header = params.header;
  uint group = uint(header.first_group) + position.group, split = group % header.splits;
  uint first = split * header.split_length, end = min(first + header.split_length, header.length);
  Selection<C> s = {{values, second, &params}, {out, details, further_details, fractions}};
  s.start(group / header.splits, memory, position.index);
  device uint* of_row = records + int64_t(group - split) * pitch;
  device Record& own = *reinterpret_cast<device Record*>(of_row + split * pitch);
  if (header.stage > 1) s.pivot = own.pivots[(header.stage - 1) % 2];

  if (header.stage > H::stages) {
    Key next = ~Key(0);
    for (uint other = position.index; other < header.splits; other += C::team)
      next = min(next, reinterpret_cast<device Record*>(of_row + other * pitch)->next);
    next = s.histogram.team.least(next);
    if (split == 0) s.finish(next);
    return;
  }
  if (header.stage > 0) {
    const device uint* counts = of_row + record_words + (header.stage - 1) % 2 * H::size;
    uint all = 0, earlier = 0, nans = 0;
    for (uint other = 0; other < header.splits; other++, counts += pitch) {
      all += counts[position.index];
      earlier += other < split ? counts[position.index] : 0;
      if (C::kind == kind_quantile) nans += counts[H::bins];
    }
    s.histogram.counts[position.index] = all;
    if (position.index == 0) s.histogram.counts[H::bins] = nans;
    barrier();
    s.histogram.narrow(header, s.pivot, header.stage - 1, earlier);
    if (position.index == 0) own.pivots[header.stage % 2] = s.pivot;
  }
  if (header.stage < H::stages) {
    s.histogram.count(s.row, first, end, s.pivot.key, header.stage);
    for (uint bin = position.index; bin < H::size; bin += C::team)
      of_row[split * pitch + record_words + header.stage % 2 * H::size + bin] =
          s.histogram.counts[bin];
  } else {
    Key next = s.write_range(first, end);
    if (position.index == 0) own.next = next;
  }
}

}  // namespace selection
}  // namespace mk
