// Writes what a selection makes of a row, once its pivot is known.
#pragma once

#include "metal/select/pivot.h"

namespace mk {
namespace selection {

// For kind_top, the outputs are the chosen keys and their indices, which sort.h then takes. A
// quantile's further outputs are its two neighbours and the fraction between them.
template <typename C>
struct Results {
  using Key = typename C::Key;
  using Out = typename C::Out;

  device Out* out;
  device typename C::Detail *details, *further_details;
  device typename C::Fraction* fractions;
  int64_t row;
  bool writes;  // false for the teams past the last row

  // Takes the row's runs in order. The least key above the pivot goes into `next`.
  MK_INLINE void add(constant Header& header, const thread Run<C>& run, thread Pivot<C>& pivot,
                     Team<C> team, thread Key& next) const thread {
    Key least = ~Key(0);
    MK_UNROLL
    for (int e = 0; e < C::run; e++) {
      least = min(least, run.keys[e]);
      if (run.has(e) && run.keys[e] > pivot.key) next = min(next, run.keys[e]);
    }
    if constexpr (C::kind != kind_quantile) {
      Counts before = {0, 0};
      if (C::kind != kind_keep_mass) before = pivot.pass(run, team);
      if (writes && (C::kind != kind_top || least <= pivot.key))
        write(header, run, pivot, before.below, before.equal);
    }
  }

  // `below` and `equal` count the keys before this run.
  MK_INLINE void write(constant Header& header, const thread Run<C>& run,
                       const thread Pivot<C>& pivot, uint below, uint equal) const thread {
    int64_t start = row * (C::kind == kind_top ? header.rank + 1 : header.length);
    Pack<Out, C::width> kept;
    MK_UNROLL
    for (int e = 0; e < C::run; e++) {
      if (!run.has(e)) break;
      uint index = run.first + e;
      uint place = run.keys[e] < pivot.key    ? below++
                   : run.keys[e] == pivot.key ? pivot.before + equal++
                                              : pivot.before + pivot.equal + index - below - equal;
      if constexpr (is_keeping(C::kind)) {
        // A row with no mass is kept whole.
        bool keeps = C::kind == kind_keep_count
                         ? place <= pivot.rank
                         : run.keys[e] <= pivot.key || pivot.fraction != 0.0f;
        kept.values[e % C::width] =
            Out(keeps ? run.bits[e] : ordering<C>().infinity | ordering<C>().sign);
        if ((e + 1) % C::width == 0) store_pack(kept, out + start + (index + 1 - C::width));
      } else if constexpr (C::kind == kind_top) {
        if (place <= pivot.rank) out[start + place] = run.keys[e], details[start + place] = index;
      } else {
        out[start + place] = C::kind == kind_partition ? Out(run.bits[e]) : Out(index);
      }
    }
  }

  MK_INLINE void write_quantile(const thread Pivot<C>& pivot, Key next) const thread {
    Key lower = bits_of(ordering<C>(), pivot.key);
    bool takes_next = pivot.fraction > 0.0f && pivot.rank + 1 == pivot.before + pivot.equal;
    Key upper = takes_next ? bits_of(ordering<C>(), next) : lower;
    float result = interpolated(Row<C>::as_float(lower), Row<C>::as_float(upper), pivot.fraction);
    out[row] = Out(pivot.fraction >= 0.0f ? result : pivot.fraction);
    if constexpr (C::detailed) {
      details[row] = typename C::Detail(lower), further_details[row] = typename C::Detail(upper);
      fractions[row] = pivot.fraction;
    }
  }
};

}  // namespace selection
}  // namespace mk
