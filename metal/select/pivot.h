// Finds a row's pivot from its highest bits down: a bit at a time in registers, or a digit at a
// time with histograms, as in Alabi and others, "Fast k-selection algorithms for graphics
// processing units" (2012). Neither depends on the order of the values.
#pragma once

#include "metal/select/row.h"
#include "metal/select/team.h"

namespace mk {
namespace selection {

// Of the keys below a pivot, and equal to it.
struct Counts {
  uint below, equal;
};

template <typename C>
struct Pivot {
  using Key = typename C::Key;

  Key key;  // its bits so far
  uint rank;
  // The weights of the keys below it and equal to it, and the same for the earlier splits alone.
  uint before, equal, earlier_before, earlier_equal;
  // A quantile's way to the next rank. It is NaN if the row has no answer.
  float fraction;

  MK_INLINE void start(constant Header& header, uint total, uint nans) thread {
    key = 0, rank = header.rank, before = equal = earlier_before = earlier_equal = 0,
    fraction = 0.0f;
    if constexpr (C::kind == kind_quantile) {
      uint64_t position = share_of(header.share, max(total, 1u) - 1);
      rank = uint(position >> position_bits);
      fraction = float(uint(position) & 0x7fffffffu) * (1.0f / 2147483648.0f);
    } else if constexpr (C::kind == kind_keep_mass) {
      rank = max(uint((share_of(header.share, total) + 0x7fffffffu) >> position_bits), 1u) - 1;
    }
    if (total == 0 || nans > 0) fraction = as_type<float>(0x7fc00000u);
  }

  // Takes the team's runs of a row in order, and counts the keys that come before this one.
  MK_INLINE Counts pass(const thread Run<C>& run, Team<C> team) thread {
    uint counts = 0;
    MK_UNROLL
    for (int e = 0; e < C::run; e++) {
      if (run.has(e)) counts += run.keys[e] < key ? 1 : run.keys[e] == key ? 1 << 16 : 0;
    }
    Sums sums = team.scan(counts);
    Counts before = {earlier_before + (sums.before & 0xffffu), earlier_equal + (sums.before >> 16)};
    earlier_before += sums.total & 0xffffu, earlier_equal += sums.total >> 16;
    return before;
  }

  MK_INLINE void find_in_registers(const thread Row<C>& row, const thread Run<C>& run,
                                   Team<C> team) thread {
    uint weights[C::run], total = 0, nans = 0;
    MK_UNROLL
    for (int e = 0; e < C::run; e++) {
      total += weights[e] = row.weight(run, e);
      nans += C::kind == kind_quantile && run.has(e) && is_nan(ordering<C>(), run.keys[e]);
    }
    start(row.header(), team.scan(total).total, team.scan(nans).total);
    MK_NO_UNROLL
    for (int bit = 8 * sizeof(typename C::Bits) - 1; bit >= 0; bit--) {
      Key trial = key | Key(1) << bit;
      uint below = 0;
      MK_UNROLL
      for (int e = 0; e < C::run; e++) below += run.keys[e] < trial ? weights[e] : 0;
      below = team.scan(below).total;
      if (below <= rank) key = trial, before = below;
    }
    MK_UNROLL
    for (int e = 0; e < C::run; e++) equal += run.keys[e] == key ? weights[e] : 0;
    equal = team.scan(equal).total;
  }
};

// The last digit may overlap the one before it.
template <typename C>
struct Histogram {
  using Key = typename C::Key;
  // One more bin counts the NaNs.
  MK_CONST int bins = 1 << C::digit_bits, size = bins + 1, own_bins = ceil_div(bins, C::team);
  MK_CONST int bits = 8 * sizeof(typename C::Bits), stages = ceil_div(bits, C::digit_bits);

  threadgroup uint *counts, *found;
  Team<C> team;

  static MK_INLINE Histogram in(threadgroup uint* words, uint member) {
    return {words + 2 * simd_lanes, words + simd_lanes, {words, member}};
  }

  static MK_INLINE int shift_of(uint stage) {
    return max(bits - int(stage + 1) * C::digit_bits, 0);
  }

  template <typename Keys>
  MK_INLINE Pivot<C> find(constant Header& header, const thread Keys& row,
                          uint length) const thread {
    Pivot<C> pivot;
    pivot.start(header, 1, 0);
    MK_UNROLL
    for (uint stage = 0; stage < stages; stage++) {
      count(row, 0, length, pivot.key, stage);
      narrow(header, pivot, stage, 0);
    }
    return pivot;
  }

  // Of the keys that agree with the pivot so far.
  template <typename Keys>
  MK_INLINE void count(const thread Keys& row, uint first, uint end, Key pivot,
                       uint stage) const thread {
    barrier();
    for (uint bin = team.member; bin < size; bin += C::team) counts[bin] = 0;
    barrier();
    Key known = stage == 0 ? Key(0) : ~Key(0) << shift_of(stage - 1);
    for (uint at = first + team.member * C::run; at < end; at += C::team * C::run) {
      Run<C> run = row.load(at, end);
      MK_UNROLL
      for (int e = 0; e < C::run; e++) {
        if (!run.has(e) || ((run.keys[e] ^ pivot) & known) != 0) continue;
        uint weight = C::kind == kind_keep_mass ? row.weight(run, e) : 1;
        if (weight > 0)
          add_atomically(counts + (uint(run.keys[e] >> shift_of(stage)) & (bins - 1)), weight);
        if (C::kind == kind_quantile && is_nan(ordering<C>(), run.keys[e]))
          add_atomically(counts + bins, 1);
      }
    }
    barrier();
  }

  // Adds the digit whose bin holds the rank. `earlier` is the earlier splits' part of this thread's
  // bin.
  MK_INLINE void narrow(constant Header& header, thread Pivot<C>& pivot, uint stage,
                        uint earlier) const thread {
    uint own[own_bins], sum = 0;
    MK_UNROLL
    for (uint i = 0; i < own_bins; i++) {
      uint bin = team.member * own_bins + i;
      sum += own[i] = bin < bins ? counts[bin] : 0;
    }
    uint nans = counts[bins];
    Sums sums = team.scan(sum);
    uint earlier_before = C::split ? team.scan(earlier).before : 0;
    if (stage == 0) pivot.start(header, sums.total, nans);
    uint before = pivot.before + sums.before;
    MK_UNROLL
    for (uint i = 0; i < own_bins; before += own[i++]) {
      bool holds_rank = pivot.rank >= before && pivot.rank - before < own[i];
      // An empty row has no such bin.
      if (!holds_rank && (sums.total > 0 || team.member + i > 0)) continue;
      found[0] = team.member * own_bins + i, found[1] = before, found[2] = own[i];
      found[3] = earlier_before, found[4] = earlier;
    }
    barrier();
    pivot.key |= Key(found[0]) << shift_of(stage);
    pivot.before = found[1], pivot.equal = found[2];
    pivot.earlier_before += found[3], pivot.earlier_equal = found[4];
  }
};

}  // namespace selection
}  // namespace mk
