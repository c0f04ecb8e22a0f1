// Every reduction, once. logsumexp is the online algorithm of Milakov and Gimelshein, "Online
// normalizer calculation for softmax" (arXiv:1805.02867).
//
// V is a number on a GPU and a SIMD vector on the CPU; I is an index like
// it. Math has the functions that differ between them.
//
// An operator takes a block of values at a time. That lets the variance take two passes over
// registers, and logsumexp one exponential for each value.
#pragma once

#include "metal/reduce/covariance.h"
#include "metal/reduce/params.h"
#include "metal/reduce/product.h"
#include "metal/reduce/spread.h"

namespace mk {
namespace reduce {

constexpr bool finds_index(int op) {
  return op == op_argmin || op == op_argmax;
}

// The extreme that a gradient looks for is the largest of these.
template <int Mode, typename Math, typename V>
MK_INLINE V tie_key(V x) {
  constexpr int mode = gradient_mode(Mode);
  return mode == min_gradient ? -x : mode == absmax_gradient ? Math::magnitude(x) : x;
}

// The extreme's derivative by a value that is tied for it.
template <int Mode, typename Math, typename V>
MK_INLINE V tie_slope(V x) {
  V zero = Math::template number<V>(0), one = Math::template number<V>(1);
  return gradient_mode(Mode) != absmax_gradient ? one : x > zero ? one : x < zero ? -one : zero;
}

// A complex value's imaginary part comes beside it, where a gradient's weight would. Of moderate
// values, a spread is taken with no care for the range of their squares.
enum Values { real_values, complex_values, moderate_values };

template <int Slot, typename V, typename I, typename Math, int Mode = no_epilogue,
          int Kind = real_values>
struct Reducer {
  using S = State<V, I>;
  using Moments = Spread<V, I, Math, Kind != moderate_values, Mode != rms_norm>;
  using Joint = Covariance<V, I, Math, Mode == layer_norm_gradient>;
  MK_CONST bool is_complex = Kind == complex_values;
  MK_CONST int Op = Slot != op_logsumexp    ? Slot
                    : is_of_spread(Mode)    ? int(op_var)
                    : Mode == prod_gradient ? int(op_prod)
                                            : Slot;
  MK_CONST bool takes_max = Op == op_max || Op == op_argmax || Op == op_any || counts_ties(Mode);
  MK_CONST bool takes_min = Op == op_min || Op == op_argmin || Op == op_all;
  MK_CONST bool weighs_by_softmax = Mode == softmax_gradient || Mode == logsumexp_tangent;
  MK_CONST bool spreads = Op == op_var || Op == op_std;
  MK_CONST bool multiplies = Op == op_prod && Math::template fraction_bits<V>() > 0;
  MK_CONST bool orders_parts = is_complex && (Op == op_min || Op == op_max || finds_index(Op));
  MK_CONST bool has_complex_result = is_complex && (multiplies || Op == op_min || Op == op_max);
  MK_CONST int factors = Mode == prod_gradient ? regular_factors
                         : is_complex          ? complex_factors
                                               : real_factors;

  // How many of a state's a, b, c and d the operator uses, and whether it uses the index.
  MK_CONST int state_values = spreads || Mode == prod_gradient || is_norm_gradient(Mode) ? 4
                              : sums_weights(Mode) || (multiplies && is_complex)         ? 3
                              : Op == op_logsumexp || Op == op_mean || multiplies || orders_parts
                                  ? 2
                                  : 1;
  MK_CONST bool uses_index = finds_index(Op) || multiplies || orders_parts ||
                             is_norm_gradient(Mode) ||
                             (spreads && (Kind != moderate_values || Mode != no_epilogue));

  // The input type's range.
  V lowest, highest;

  static MK_INLINE V number(int value) { return Math::template number<V>(value); }
  static MK_INLINE I no_index() { return ~Math::template number<I>(0); }

  MK_INLINE V identity() const MK_THREAD {
    if (Op == op_max || Op == op_argmax || Op == op_logsumexp) return lowest;
    if (Op == op_min || Op == op_argmin) return highest;
    return number(Op == op_prod || Op == op_all ? 1 : 0);
  }

  MK_INLINE S empty() const MK_THREAD {
    if constexpr (spreads) return Moments::empty();
    if constexpr (is_norm_gradient(Mode)) return Joint::empty();
    if constexpr (multiplies) return Product<V, I, Math, factors>::empty();
    return S{identity(), orders_parts ? identity() : number(0), number(0), number(0), no_index()};
  }

  // NaN wins, and stays.
  static MK_INLINE V combine(V a, V b) {
    if constexpr (Op == op_absmax) return Math::larger_magnitude(a, b);
    if constexpr (takes_max) return Math::larger(a, b);
    if constexpr (takes_min) return Math::smaller(a, b);
    if constexpr (Op == op_logsumexp) return b > a ? b : a;
    return Op == op_prod ? a * b : a + b;
  }

  template <int N>
  static MK_INLINE V combine_all(const MK_THREAD V* x) {
    if constexpr (N == 1) {
      return x[0];
    } else {
      return combine(combine_all<N / 2>(x), combine_all<N - N / 2>(x + N / 2));
    }
  }

  static MK_INLINE auto in_range(S s) {
    return Moments::template in_range < Op == op_std || Mode == std_gradient > (s);
  }

  // Adds the values whose `kept` is true, or all of them. Their indices must rise.
  template <int N, bool Masked, typename Mask>
  MK_INLINE void add(MK_THREAD S& s, const MK_THREAD V* values, const MK_THREAD Mask* kept,
                     const MK_THREAD I* indices, const MK_THREAD V* beside) const MK_THREAD {
    if constexpr (spreads) {
      Moments::template add<N, Masked>(s, values, kept);
    } else if constexpr (is_norm_gradient(Mode)) {
      Joint::template add<N, Masked>(s, values, kept, beside);
    } else if constexpr (multiplies) {
      Product<V, I, Math, factors>::template add<N, Masked>(s, values, kept, beside);
    } else if constexpr (orders_parts) {
      MK_UNROLL
      for (int i = 0; i < N; i++) {
        S t = {values[i], beside[i], s.c, s.d, indices[i]};
        auto wins = precedes(t, s);
        if (Masked) wins = wins & kept[i];
        s = either(wins, t, s);
      }
    } else {
      add_combined<N, Masked>(s, values, kept, indices, beside);
    }
  }

  template <int N, bool Masked, typename Mask>
  MK_INLINE void add_combined(MK_THREAD S& s, const MK_THREAD V* values, const MK_THREAD Mask* kept,
                              const MK_THREAD I* indices,
                              const MK_THREAD V* beside) const MK_THREAD {
    V x[N], count = number(Masked ? 0 : N);
    MK_UNROLL
    for (int i = 0; i < N; i++) {
      V value = values[i];
      if (Op == op_absmax) value = Math::magnitude(value);
      if constexpr (counts_ties(Mode)) value = tie_key<Mode, Math>(value);
      if (Op == op_all || Op == op_any) {
        value = Math::is_nonzero(value) ? number(1) : number(0);
        if (is_complex) value = Math::is_nonzero(beside[i]) ? number(1) : value;
      }
      x[i] = Masked ? (kept[i] ? value : identity()) : value;
      if (Masked) count = count + (kept[i] ? number(1) : number(0));
    }
    V total = combine_all<N>(x);

    if constexpr (counts_ties(Mode)) {
      // a is the extreme, b how often it occurs, and c the sum of those values' tangents.
      V moves[N];
      MK_UNROLL
      for (int i = 0; i < N; i++) {
        V tied = x[i] == total ? number(1) : number(0);
        x[i] = Masked ? (kept[i] ? tied : number(0)) : tied;
        moves[i] = number(0);
        if constexpr (is_tangent(Mode))
          moves[i] = x[i] != number(0) ? tie_slope<Mode, Math>(values[i]) * beside[i] : number(0);
      }
      s = merge(s, S{total, pairwise_sum<N>(x), pairwise_sum<N>(moves), s.d, s.index});
    } else if constexpr (Op == op_logsumexp) {
      // a is the peak, b the sum of exponentials below it, and c the sum that a gradient needs.
      V peak = combine(s.a, total), base = finite(peak), shrink = Math::exp(s.a - base);
      MK_UNROLL
      for (int i = 0; i < N; i++) x[i] = Math::exp(x[i] - base);
      s.b = Math::multiply_add(s.b, shrink, pairwise_sum<N>(x));
      s.a = peak;
      if constexpr (sums_weights(Mode)) {
        MK_UNROLL
        for (int i = 0; i < N; i++) {
          V weight = Masked ? (kept[i] ? beside[i] : number(0)) : beside[i];
          x[i] = weighs_by_softmax ? x[i] * weight : weight;
        }
        s.c = (weighs_by_softmax ? s.c * shrink : s.c) + pairwise_sum<N>(x);
      }
    } else {
      I index = no_index();
      MK_UNROLL
      for (int i = N - 1; i >= 0; i--) {
        I here = (x[i] == total) | (x[i] != x[i]) ? indices[i] : index;
        index = Masked ? (kept[i] ? here : index) : here;
      }
      s = merge(s, S{total, count, s.c, s.d, index});
    }
  }

  static MK_INLINE S merge(S s, S t) {
    if constexpr (spreads) {
      return Moments::merge(s, t);
    } else if constexpr (is_norm_gradient(Mode)) {
      return Joint::merge(s, t);
    } else if constexpr (multiplies) {
      return Product<V, I, Math, factors>::merge(s, t);
    } else if constexpr (orders_parts) {
      return either(precedes(t, s), t, s);
    } else if constexpr (counts_ties(Mode)) {
      V peak = combine(s.a, t.a);
      V zero = number(0), moves = (s.a == peak ? s.c : zero) + (t.a == peak ? t.c : zero);
      return S{peak, (s.a == peak ? s.b : zero) + (t.a == peak ? t.b : zero),
               is_tangent(Mode) ? moves : s.c, s.d, s.index};
    } else if constexpr (Op == op_logsumexp) {
      V peak = combine(s.a, t.a), base = finite(peak);
      V ours = Math::exp(s.a - base), theirs = Math::exp(t.a - base);
      V weights = weighs_by_softmax ? s.c * ours + t.c * theirs : s.c + t.c;
      return S{peak, s.b * ours + t.b * theirs, sums_weights(Mode) ? weights : s.c, s.d, s.index};
    } else {
      V value = combine(s.a, t.a);
      I ours = (s.a == value) | (s.a != s.a) ? s.index : no_index();
      I theirs = (t.a == value) | (t.a != t.a) ? t.index : no_index();
      return S{value, Op == op_mean ? s.b + t.b : s.b, s.c, s.d,
               finds_index(Op) ? (theirs < ours ? theirs : ours) : s.index};
    }
  }

  // Whether complex value t, with parts a and b, is more extreme than s. The real part decides
  // first, NaN in either part wins, and of equals the earlier does.
  static MK_INLINE auto precedes(S t, S s) {
    auto earlier = t.index < s.index;
    auto has_number = (s.a == s.a) & (s.b == s.b);
    auto by_b = (takes_max ? t.b > s.b : t.b < s.b) | ((t.b == s.b) & earlier);
    auto by_parts = (takes_max ? t.a > s.a : t.a < s.a) | ((t.a == s.a) & by_b);
    return (t.a != t.a) | (t.b != t.b) ? has_number | earlier : has_number & by_parts;
  }

  template <typename Mask>
  static MK_INLINE S either(Mask first, S s, S t) {
    return S{first ? s.a : t.a, first ? s.b : t.b, t.c, t.d, first ? s.index : t.index};
  }

  static MK_INLINE V finish(S s, V ddof) {
    if constexpr (Op == op_mean) {
      return s.a / s.b;
    } else if constexpr (spreads) {
      return Op == op_std ? Moments::deviation(s, ddof) : Moments::variance(s, ddof);
    } else if constexpr (multiplies) {
      return Product<V, I, Math, factors>::real_part(s);
    } else if constexpr (is_tangent(Mode)) {
      // As in a gradient, a row with nothing in it gives 0, and NaN or an infinite sum gives NaN.
      return (s.b == number(0)) & (s.a == s.a) ? number(0) : s.c / (s.b + (s.b - s.b));
    } else if constexpr (Op == op_logsumexp) {
      return finite(s.a) + Math::log(s.b);
    } else {
      return s.a;
    }
  }

  static MK_INLINE V finish_imaginary(S s) {
    if constexpr (multiplies) return Product<V, I, Math, factors>::imaginary_part(s);
    return s.b;
  }

  static MK_INLINE I found_index(S s) { return s.index == no_index() ? ~no_index() : s.index; }

  // An infinite peak cannot be subtracted.
  static MK_INLINE V finite(V peak) { return peak - peak == number(0) ? peak : number(0); }
};

}  // namespace reduce
}  // namespace mk
