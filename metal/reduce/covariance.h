// The state of a norm's gradient: the moments of the values x and of their weights w, with two
// passes over each block as in spread.h.
//
// b counts the values, a is the mean of x, and the index holds the bits of the mean of w. About
// those means, d sums x * x and c sums x * w. Without Centres both means stay 0.
#pragma once

#include "metal/reduce/state.h"

namespace mk {
namespace reduce {

template <typename V, typename I, typename Math, bool Centres>
struct Covariance {
  using S = State<V, I>;

  static MK_INLINE V number(int value) { return Math::template number<V>(value); }
  static MK_INLINE V mean_weight(S s) { return Math::from_bits(s.index); }
  static MK_INLINE S empty() {
    return S{number(0), number(0), number(0), number(0), Math::bits(number(0))};
  }

  template <int N, bool Masked, typename Mask>
  static MK_INLINE void add(MK_THREAD S& s, const MK_THREAD V* values, const MK_THREAD Mask* kept,
                            const MK_THREAD V* weights) {
    S block = empty();
    V x[N], w[N], mean_w = number(0);
    MK_UNROLL
    for (int i = 0; i < N; i++) {
      x[i] = Masked ? (kept[i] ? values[i] : number(0)) : values[i];
      w[i] = Masked ? (kept[i] ? weights[i] : number(0)) : weights[i];
      block.b = block.b + (Masked ? (kept[i] ? number(1) : number(0)) : number(1));
    }
    if constexpr (Centres) {
      V share = share_among(block.b);
      block.a = pairwise_sum<N>(x) * share, mean_w = pairwise_sum<N>(w) * share;
      block.index = Math::bits(mean_w);
    }
    MK_UNROLL
    for (int i = 0; i < N; i++) {
      V gap = Masked ? (kept[i] ? x[i] - block.a : number(0)) : x[i] - block.a;
      block.d = Math::multiply_add(gap, gap, block.d);
      block.c = Math::multiply_add(gap, w[i] - mean_w, block.c);
    }
    s = merge(s, block);
  }

  static MK_INLINE S merge(S s, S t) {
    S sum = {s.a, s.b + t.b, s.c + t.c, s.d + t.d, s.index};
    if (!Centres) return sum;
    V share = t.b * share_among(sum.b), gap = t.a - s.a,
      weight_gap = mean_weight(t) - mean_weight(s);
    V pairs = s.b * share * gap;
    return S{s.a + share * gap, sum.b, sum.c + pairs * weight_gap, sum.d + pairs * gap,
             Math::bits(mean_weight(s) + share * weight_gap)};
  }

 private:
  static MK_INLINE V share_among(V count) {
    return Math::reciprocal(count > number(0) ? count : number(1));
  }
};

}  // namespace reduce
}  // namespace mk
