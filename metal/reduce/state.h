// What a reduction keeps of the values that it has seen. V is a number on a GPU and a SIMD vector
// on the CPU, and I is an unsigned integer like it. Each operator says what the members mean.
#pragma once

#include "metal/portable/language.h"

namespace mk {
namespace reduce {

template <typename V, typename I>
struct State {
  V a, b, c, d;
  I index;
};

template <int N, typename V>
MK_INLINE V pairwise_sum(const MK_THREAD V* x) {
  if constexpr (N == 1) {
    return x[0];
  } else {
    return pairwise_sum<N / 2>(x) + pairwise_sum<N - N / 2>(x + N / 2);
  }
}

}  // namespace reduce
}  // namespace mk
