// A pack that waits in registers until its values are taken one by one.
#pragma once

#include "metal/portable/wide.h"

namespace mk {

template <typename T, int N, bool Several = (N > 1)>
struct Held {
  using Value = T;

  Pack<T, N> kept;

  MK_INLINE void hold(Pack<T, N> pack) thread { kept = pack; }
  MK_INLINE Pack<T, N> pack() const thread { return kept; }
  MK_INLINE Value at(int i) const thread { return kept.values[i]; }
};

#if !defined(__METAL_VERSION__)

// Across a branch, CUDA would give each half-precision value a register of its own.
template <typename T, int N>
struct HeldInPairs {
  using Value = float;

  Pack<uint, N / 2> pairs;

  MK_INLINE void hold(Pack<T, N> pack) { pairs = as_type<Pack<uint, N / 2> >(pack); }
  MK_INLINE Pack<T, N> pack() const { return as_type<Pack<T, N> >(pairs); }
  MK_INLINE Value at(int i) const {
    float pair[2];
    to_floats(as_type<Pack<T, 2> >(pairs.values[i / 2]), pair);
    return pair[i % 2];
  }
};

template <int N>
struct Held<bfloat, N, true> : HeldInPairs<bfloat, N> {};

template <int N>
struct Held<half, N, true> : HeldInPairs<half, N> {};

#endif

}  // namespace mk
