// A row's values and their keys. A thread takes C::run neighbours at a time.
#pragma once

#include "metal/portable/math.h"
#include "metal/portable/wide.h"
#include "metal/select/params.h"

namespace mk {
namespace selection {

template <typename C>
MK_INLINE Ordering<typename C::Key> ordering() {
  return ordering_of<typename C::Key>(sizeof(typename C::Bits), C::is_signed, C::fraction_bits,
                                      C::kind);
}

template <typename C>
struct Run {
  typename C::Key bits[C::run], keys[C::run];
  uint first, present;  // a bit for each

  // With no values yet.
  static MK_INLINE Run within(uint first, uint end) {
    Run run;
    uint count = first < end ? min(end - first, uint(C::run)) : 0;
    run.first = first, run.present = count == 32 ? ~0u : (1u << count) - 1;
    return run;
  }

  MK_INLINE bool has(int e) const thread { return present >> e & 1; }
};

template <typename C>
struct Row {
  using Key = typename C::Key;
  using Bits = typename C::Bits;

  const device Bits* values;
  const device typename C::Second* second;
  constant Params<C::rank>* params;

  MK_INLINE constant Header& header() const thread { return params->header; }

  MK_INLINE void select(int64_t row) thread {
    auto rest = typename C::Index(row);
    MK_UNROLL
    for (int d = C::row_rank; d < C::rank; rest /= typename C::Index(params->dims[d++].extent)) {
      int64_t steps = d + 1 < C::rank ? rest % typename C::Index(params->dims[d].extent) : rest;
      values += steps * params->dims[d].stride;
      second += steps * params->dims[d].second_stride;
    }
  }

  MK_INLINE int64_t offset(uint index, bool of_second) const thread {
    int64_t at = 0;
    MK_UNROLL
    for (int d = 0; d < C::row_rank; index /= uint(params->dims[d++].extent)) {
      constant Dim& dim = params->dims[d];
      at += int64_t(d + 1 < C::row_rank ? index % uint(dim.extent) : index) *
            (of_second ? dim.second_stride : dim.stride);
    }
    return at;
  }

  MK_INLINE Run<C> load(uint first, uint end) const thread {
    Run<C> run = Run<C>::within(first, end);
    MK_UNROLL
    for (uint e = 0; e < C::run; e += C::width) {
      // Past the end, the last values are loaded again.
      uint index = min(first + e, header().length - C::width);
      Pack<Bits, C::width> pack =
          load_pack<C::width>(values + (C::width > 1 ? int64_t(index) : offset(index, false)));
      MK_UNROLL
      for (int i = 0; i < C::width; i++) {
        run.bits[e + i] = pack.values[i];
        run.keys[e + i] = key_of(ordering<C>(), run.bits[e + i]);
        if constexpr (C::has_where)
          run.present &= ~(uint(!second[offset(index + i, true)]) << (e + i));
      }
    }
    return run;
  }

  static MK_INLINE float as_float(Key bits) { return float(as_type<typename C::T>(Bits(bits))); }

  // What a value adds to the ranks of those after it. Masses are integers, so that their sums are
  // the same in any order. Rounding them by an offset that varies keeps many tiny ones from
  // vanishing.
  MK_INLINE uint weight(const thread Run<C>& run, int e) const thread {
    if constexpr (C::kind == kind_keep_mass) {
      float mass = ScalarMath::exp(as_float(run.bits[e]) - *second) * 2147483648.0f;
      float offset = float((run.first + e) * 0x9e3779b9u >> 8) * (1.0f / 16777216.0f);
      return run.has(e) && mass < 3e9f ? uint(mass + offset) : 0;
    } else {
      return run.has(e);
    }
  }
};

}  // namespace selection
}  // namespace mk
