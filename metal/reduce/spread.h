// The state of var and std: two passes over each block, joined by the update of Chan, Golub
// and LeVeque, "Algorithms for computing the sample variance" (1983).
//
// b counts the values. They are taken relative to the first, c, which keeps a large mean from
// hiding the spread, and times a power of two, which keeps their squares in range. That scale's
// bits are the index. In those terms a is the mean, and d the sum of the squares about it.
//
// Without Rescales the scale is always 1. That saves a third of the time, so kernels start that
// way, and take their values again if the state is not `in_range`.
//
// Without Centres, a and c stay 0, so d is the plain sum of the squares.
#pragma once

#include "metal/math/binary_scale.h"
#include "metal/reduce/state.h"

namespace mk {
namespace reduce {

template <typename V, typename I, typename Math, bool Rescales = true, bool Centres = true>
struct Spread {
  using S = State<V, I>;
  using Scale = BinaryScale<V, Math>;

  static MK_INLINE V number(int value) { return Math::template number<V>(value); }
  static MK_INLINE V scale_of(S s) { return Rescales ? Math::from_bits(s.index) : number(1); }
  static MK_INLINE S empty() {
    return S{number(0), number(0), number(0), number(0), Math::bits(number(1))};
  }

  template <int N, bool Masked, typename Mask>
  static MK_INLINE void add(MK_THREAD S& s, const MK_THREAD V* values, const MK_THREAD Mask* kept) {
    V first = values[Masked ? N - 1 : 0];
    MK_UNROLL
    for (int i = N - 2; Masked && i >= 0; i--) first = kept[i] ? values[i] : first;
    s.c = !Centres ? number(0) : s.b == number(0) ? first : s.c;
    S next = with_block<N, Masked>(s, values, kept);
    auto fits = in_range<true>(next);
    if (Rescales && !Math::in_every_lane(fits)) {
      V scale = scale_of(s);
      V unit = s.b == number(0) ? Scale::unit(s.c) : scale;
      MK_UNROLL
      for (int i = 0; i < N; i++)
        unit = lesser(unit, Scale::unit(Masked ? (kept[i] ? values[i] : s.c) : values[i]));
      next = with_block<N, Masked>(rescaled(s, fits ? scale : unit), values, kept);
    }
    s = next;
  }

  static MK_INLINE S merge(S s, S t) {
    if (Rescales && !Math::in_every_lane(s.index == t.index)) {
      V scale = scale_of(s);
      scale = s.b == number(0)   ? scale_of(t)
              : t.b == number(0) ? scale
                                 : lesser(scale, scale_of(t));
      s = rescaled(s, scale), t = rescaled(t, scale);
    }
    if (!Centres) return with_squares(s, t.b, t.d);
    s.c = s.b == number(0) ? t.c : s.c;
    V gap = relative(t.c, s) + (t.a - s.a);
    return joined<true>(s, t.b == number(0) ? number(0) : gap, t.b, t.d);
  }

  // Whether the state is accurate, and can be merged with others like it without overflow. Squares
  // that underflow matter only if their root is wanted.
  template <bool Root>
  static MK_INLINE auto in_range(S s) {
    V anchor = s.c * scale_of(s), size = Math::multiply_add(anchor, anchor, s.d);
    auto fits = size < Scale::power(90);
    // At the largest scale no value is too small, so a row of zeros fits there.
    if (Rescales) size = Math::multiply_add(scale_of(s), Scale::power(1 - Scale::bias), size);
    if (Root) fits = (fits & (size > Scale::power(-50))) | (s.b == number(0));
    return fits;
  }

  static MK_INLINE V freedom(S s, V ddof) {
    return s.b > (ddof > number(0) ? ddof : number(0)) ? s.b - ddof : number(0);
  }
  static MK_INLINE V variance(S s, V ddof) {
    return unscaled(unscaled(Math::over_count(s.d, freedom(s, ddof)), s), s);
  }
  static MK_INLINE V scaled_deviation(S s, V ddof) { return Math::sqrt(s.d / freedom(s, ddof)); }
  static MK_INLINE V deviation(S s, V ddof) { return unscaled(scaled_deviation(s, ddof), s); }
  // Without a scale above 1, whose square could overflow.
  static MK_INLINE S not_enlarged(S s) { return rescaled(s, lesser(scale_of(s), number(1))); }

 private:
  static MK_INLINE V lesser(V x, V y) { return y < x ? y : x; }

  static MK_INLINE V relative(V x, S s) {
    return Rescales ? Math::multiply_add(x, scale_of(s), -(s.c * scale_of(s))) : x - s.c;
  }
  static MK_INLINE V unscaled(V x, S s) { return Rescales ? x * Scale::inverse(scale_of(s)) : x; }

  static MK_INLINE S rescaled(S s, V scale) {
    V ratio = scale * Scale::inverse(scale_of(s));
    return S{s.a * ratio, s.b, s.c, s.d * ratio * ratio, Math::bits(scale)};
  }

  template <int N, bool Masked, typename Mask>
  static MK_INLINE S with_block(S s, const MK_THREAD V* values, const MK_THREAD Mask* kept) {
    V x[N], count = number(Masked ? 0 : N);
    MK_UNROLL
    for (int i = 0; i < N; i++) {
      x[i] = relative(values[i], s);
      if (Masked) x[i] = kept[i] ? x[i] : number(0);
      if (Masked) count = count + (kept[i] ? number(1) : number(0));
    }
    V squares = number(0);
    if constexpr (!Centres) {
      MK_UNROLL
      for (int i = 0; i < N; i++) squares = Math::multiply_add(x[i], x[i], squares);
      return with_squares(s, count, squares);
    }
    V total = pairwise_sum<N>(x);
    V mean =
        Masked ? total * Math::reciprocal(count > number(0) ? count : number(1)) : total / count;
    MK_UNROLL
    for (int i = 0; i < N; i++) {
      V gap = Masked ? (kept[i] ? x[i] - mean : number(0)) : x[i] - mean;
      squares = Math::multiply_add(gap, gap, squares);
    }
    return joined<Masked>(s, mean - s.a, count, squares);
  }

  static MK_INLINE S with_squares(S s, V count, V squares) {
    return S{number(0), s.b + count, number(0), s.d + squares, s.index};
  }

  // With `count` more values, whose mean lies `gap` above ours.
  template <bool MayBeEmpty>
  static MK_INLINE S joined(S s, V gap, V count, V squares) {
    V all = s.b + count;
    V step =
        gap * (count * Math::reciprocal(MayBeEmpty ? (all > number(0) ? all : number(1)) : all));
    return S{s.a + step, all, s.c, s.d + squares + s.b * step * gap, s.index};
  }
};

}  // namespace reduce
}  // namespace mk
