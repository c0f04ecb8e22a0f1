// The C::team threads that share a row: a few lanes, or a whole threadgroup.
#pragma once

#include "metal/portable/threads.h"

namespace mk {
namespace selection {

struct Sums {
  uint before, total;  // of the threads before this one, and of all
};

template <typename C>
struct Team {
  MK_CONST int lanes = C::team < simd_lanes ? C::team : simd_lanes, simdgroups = C::team / lanes;

  threadgroup uint* memory;  // a word for each simdgroup
  uint member;

  template <int Lanes>
  static MK_INLINE Sums scan_lanes(uint value, uint lane) {
    Sums sums = {0, value};
    MK_UNROLL
    for (int gap = 1; gap < Lanes; gap *= 2) {
      uint other = shuffle_xor(sums.total, gap);
      sums.before += lane & gap ? other : 0;
      sums.total += other;
    }
    return sums;
  }

  MK_INLINE Sums scan(uint value) const thread {
    Sums own = scan_lanes<lanes>(value, member);
    if constexpr (simdgroups == 1) return own;
    Sums all = scan_lanes<simdgroups>(of_simdgroup(own.total), member);
    return {shuffle(all.before, member / simd_lanes) + own.before, all.total};
  }

  template <int Lanes>
  static MK_INLINE uint least_of_lanes(uint value) {
    MK_UNROLL
    for (int gap = 1; gap < Lanes; gap *= 2) value = min(value, shuffle_xor(value, gap));
    return value;
  }

  MK_INLINE uint least(uint value) const thread {
    value = least_of_lanes<lanes>(value);
    if constexpr (simdgroups == 1) return value;
    return least_of_lanes<simdgroups>(of_simdgroup(value));
  }

  MK_INLINE uint64_t least(uint64_t value) const thread {
    uint high = least(uint(value >> 32));
    return uint64_t(high) << 32 | least(uint(value >> 32) == high ? uint(value) : ~0u);
  }

  // Each simdgroup gives a value, and lane i gets that of simdgroup i.
  MK_INLINE uint of_simdgroup(uint value) const thread {
    barrier();
    if (member % simd_lanes == 0) memory[member / simd_lanes] = value;
    barrier();
    return memory[member % simdgroups];
  }
};

}  // namespace selection
}  // namespace mk
