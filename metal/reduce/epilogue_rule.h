// What each kind of Epilogue makes of a value, given the state of its whole row.
#pragma once

#include "metal/reduce/operators.h"

namespace mk {
namespace reduce {

template <int Mode, typename V, typename Math>
struct EpilogueRule {
  V base, by, centre, extra;

  static MK_INLINE V number(int value) { return Math::template number<V>(value); }

  template <typename I>
  static MK_INLINE EpilogueRule of(State<V, I> s, V ddof, V row_weight) {
    using Scale = BinaryScale<V, Math>;
    if constexpr (normalizes(Mode)) {
      using Moments = Spread<V, I, Math>;
      s = Moments::not_enlarged(s);
      V scale = Moments::scale_of(s), anchor = s.c * scale;
      V by = number(1) / Math::sqrt(s.d / s.b + ddof * scale * scale);
      return EpilogueRule{-anchor, by, s.a, scale};
    }
    if constexpr (is_norm_gradient(Mode)) {
      V by = number(1) / Math::sqrt(s.d / s.b + ddof);
      return EpilogueRule{s.a, by, Math::from_bits(s.index), s.c / s.b * by * by};
    }
    if constexpr (is_of_spread(Mode)) {
      // A constant row is a kink of std, and 0 is the slope in the middle.
      using Moments = Spread<V, I, Math>;
      V scale = Moments::scale_of(s), deviation = Moments::scaled_deviation(s, ddof);
      V slope = Mode == var_gradient     ? number(2) * Scale::inverse(scale)
                : deviation == number(0) ? number(0)
                                         : number(1) / deviation;
      V by = row_weight == number(0) ? number(0) : slope / Moments::freedom(s, ddof) * row_weight;
      return EpilogueRule{-(s.c * scale), by, s.a, scale};
    }
    if constexpr (Mode == prod_gradient) {
      // The weighted product is by * 2^base. The others count the zeros and the infinities.
      V unit = Scale::unit(row_weight);
      V exponent = Product<V, I, Math, regular_factors>::exponent_of(s);
      V base = exponent - Math::signed_value(Scale::exponent(unit)), by = s.a * (row_weight * unit);
      auto fits = Math::magnitude(base) < number(90);
      return EpilogueRule{fits ? number(0) : base, fits ? Scale::times_power(by, base) : by, s.c,
                          s.d};
    }
    V base = counts_ties(Mode) ? s.a : Reducer<op_logsumexp, V, I, Math>::finite(s.a);
    // An infinite value makes the sum infinite, and then the whole row NaN.
    V total = counts_ties(Mode) ? s.b : s.b + (s.b - s.b);
    if (Mode == log_softmax) return EpilogueRule{base, Math::log(total), base, base};
    V share = number(1) / total;
    // A row of -inf is like one with nothing selected, and adds nothing to a gradient.
    if (is_weighted(Mode) && !counts_ties(Mode)) share = total == number(0) ? number(0) : share;
    if (weighs_rows(Mode)) return EpilogueRule{base, share * row_weight, base, base};
    return EpilogueRule{base, Mode == log_softmax_gradient ? s.c * share : share, s.c * share,
                        base};
  }

  MK_INLINE V apply(V x, V weight, V second) const MK_THREAD {
    if (Mode == rms_norm) return x * extra * by * weight;
    if (Mode == layer_norm)
      return Math::multiply_add((Math::multiply_add(x, extra, base) - centre) * by, weight, second);
    if (is_norm_gradient(Mode)) return (weight * second - centre - (x - base) * extra) * by;
    if (Mode == log_softmax) return (x - base) - by;
    if (is_of_spread(Mode)) return (Math::multiply_add(x, extra, base) - centre) * by;
    if constexpr (Mode == prod_gradient) {
      if (Math::in_every_lane((base == number(0)) & (centre + extra == number(0)))) return by / x;
      using Scale = BinaryScale<V, Math>;
      using P = Product<V, typename Scale::Bits, Math, regular_factors>;
      V factor = P::regular(x), unit = Scale::unit(factor), others = by / (factor * unit);
      others = centre > P::one_if_zero(x) ? others * number(0) : others;
      others = extra > P::one_if_infinite(x) ? others * P::infinity() : others;
      return Scale::times_power(others, base + Math::signed_value(Scale::exponent(unit)));
    }
    if constexpr (counts_ties(Mode)) {
      // A row with NaN has no ties, and gets 0 / 0 throughout.
      return (tie_key<Mode, Math>(x) == base ? tie_slope<Mode, Math>(x) : number(0)) * by;
    }
    V p = Math::exp(x - base) * by;
    if (Mode == softmax_gradient) return p * (weight - centre);
    return Mode == log_softmax_gradient ? weight - p : p;
  }
};

}  // namespace reduce
}  // namespace mk
