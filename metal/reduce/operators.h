// Every reduction, once. V is a number on a GPU and a SIMD vector on the CPU; I is an index like
// it. Math has the functions that differ between them.
//
// An operator takes a block of values at a time. That lets the variance take two passes over
// registers, and logsumexp one exponential for each value.
#pragma once

#include "reduce/params.h"

namespace mk {
namespace reduce {

template <typename V, typename I>
struct State {
  V a, b, c, d;
  I index;
};

// How many of a, b, c and d an operator uses.
constexpr int state_values(int op, int mode) {
  if (op == op_var || op == op_std || is_of_spread(mode)) return 4;
  if (op == op_logsumexp) return sums_weights(mode) || mode == prod_gradient ? 3 : 2;
  return op == op_mean ? 2 : 1;
}

constexpr bool finds_index(int op) {
  return op == op_argmin || op == op_argmax;
}

// The extreme that a gradient looks for is the largest of these.
template <int Mode, typename Math, typename V>
MK_INLINE V tie_key(V x) {
  return Mode == min_gradient ? -x : Mode == absmax_gradient ? Math::magnitude(x) : x;
}

template <int Slot, typename V, typename I, typename Math, int Mode = no_softmax>
struct Reducer {
  using S = State<V, I>;
  MK_CONST int Op = Slot != op_logsumexp    ? Slot
                    : is_of_spread(Mode)    ? int(op_var)
                    : Mode == prod_gradient ? int(op_prod)
                                            : Slot;
  MK_CONST bool takes_max = Op == op_max || Op == op_argmax || Op == op_any || counts_ties(Mode);
  MK_CONST bool takes_min = Op == op_min || Op == op_argmin || Op == op_all;
  MK_CONST bool spreads = Op == op_var || Op == op_std;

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
    V start = number(Mode == prod_gradient);
    return S{identity(), start, start, number(0), no_index()};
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

  // Adds the values whose `kept` is true, or all of them. Their indices must rise.
  template <int N, bool Masked, typename Mask>
  MK_INLINE void add(MK_THREAD S& s, const MK_THREAD V* values, const MK_THREAD Mask* kept,
                     const MK_THREAD I* indices, const MK_THREAD V* weights) const MK_THREAD {
    V x[N], count = number(Masked ? 0 : N);
    if constexpr (spreads) {
      // Values are taken relative to the first, which keeps a large mean from hiding the spread.
      V first = values[N - 1];
      MK_UNROLL
      for (int i = N - 1; i >= 0; i--) first = Masked ? (kept[i] ? values[i] : first) : values[i];
      s.c = s.b == number(0) ? first : s.c;
    }
    MK_UNROLL
    for (int i = 0; i < N; i++) {
      V value = values[i];
      if (Op == op_absmax) value = Math::magnitude(value);
      if constexpr (counts_ties(Mode)) value = tie_key<Mode, Math>(value);
      if (Op == op_all || Op == op_any) value = Math::is_nonzero(value) ? number(1) : number(0);
      if (spreads) value = value - s.c;
      x[i] = Masked ? (kept[i] ? value : identity()) : value;
      if (Masked) count = count + (kept[i] ? number(1) : number(0));
    }
    V total = combine_all<N>(x);

    if constexpr (spreads) {
      V mean =
          Masked ? total * Math::reciprocal(count > number(0) ? count : number(1)) : total / count;
      V squares = number(0);
      MK_UNROLL
      for (int i = 0; i < N; i++) {
        V gap = Masked ? (kept[i] ? x[i] - mean : number(0)) : x[i] - mean;
        squares = Math::multiply_add(gap, gap, squares);
      }
      s = merge(s, S{mean, count, s.c, squares, s.index});
    } else if constexpr (counts_ties(Mode)) {
      // a is the extreme, and b how often it occurs.
      MK_UNROLL
      for (int i = 0; i < N; i++) {
        V tied = x[i] == total ? number(1) : number(0);
        x[i] = Masked ? (kept[i] ? tied : number(0)) : tied;
      }
      s = merge(
          s, S{total, Reducer<op_sum, V, I, Math>::template combine_all<N>(x), s.c, s.d, s.index});
    } else if constexpr (Mode == prod_gradient) {
      MK_UNROLL
      for (int i = 0; i < N; i++)
        s = merge(s, S{number(1), x[i], i == 0 ? total : number(1), s.d, s.index});
    } else if constexpr (Op == op_logsumexp) {
      // a is the peak, b the sum of exponentials below it, and c the sum that a gradient needs.
      using Sum = Reducer<op_sum, V, I, Math>;
      V peak = combine(s.a, total), base = finite(peak), shrink = Math::exp(s.a - base);
      MK_UNROLL
      for (int i = 0; i < N; i++) x[i] = Math::exp(x[i] - base);
      s.b = Math::multiply_add(s.b, shrink, Sum::template combine_all<N>(x));
      s.a = peak;
      if constexpr (sums_weights(Mode)) {
        MK_UNROLL
        for (int i = 0; i < N; i++) {
          V weight = Masked ? (kept[i] ? weights[i] : number(0)) : weights[i];
          x[i] = Mode == softmax_gradient ? x[i] * weight : weight;
        }
        s.c = (Mode == softmax_gradient ? s.c * shrink : s.c) + Sum::template combine_all<N>(x);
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
      // a is the mean less c, b the count, and d the sum of squares about the mean.
      V shift = s.b == number(0) ? t.c : s.c;
      V count = s.b + t.b;
      V gap = t.b == number(0) ? number(0) : (t.c - shift) + (t.a - s.a);
      V step = gap * (t.b * Math::reciprocal(count > number(0) ? count : number(1)));
      return S{s.a + step, count, shift, s.d + t.d + s.b * step * gap, s.index};
    } else if constexpr (counts_ties(Mode)) {
      V peak = combine(s.a, t.a);
      return S{peak, (s.a == peak ? s.b : number(0)) + (t.a == peak ? t.b : number(0)), s.c, s.d,
               s.index};
    } else if constexpr (Mode == prod_gradient) {
      // b is the factor nearest to zero, a the product of the others, and c that of all.
      auto nearer = Math::magnitude(t.b) < Math::magnitude(s.b);
      return S{s.a * (t.a * (nearer ? s.b : t.b)), nearer ? t.b : s.b, s.c * t.c, s.d, s.index};
    } else if constexpr (Op == op_logsumexp) {
      V peak = combine(s.a, t.a), base = finite(peak);
      V ours = Math::exp(s.a - base), theirs = Math::exp(t.a - base);
      V weights = Mode == softmax_gradient ? s.c * ours + t.c * theirs : s.c + t.c;
      return S{peak, s.b * ours + t.b * theirs, sums_weights(Mode) ? weights : s.c, s.d, s.index};
    } else {
      V value = combine(s.a, t.a);
      I ours = (s.a == value) | (s.a != s.a) ? s.index : no_index();
      I theirs = (t.a == value) | (t.a != t.a) ? t.index : no_index();
      return S{value, Op == op_mean ? s.b + t.b : s.b, s.c, s.d,
               finds_index(Op) ? (theirs < ours ? theirs : ours) : s.index};
    }
  }

  static MK_INLINE V freedom(S s, V ddof) {
    return (s.b > ddof) & (s.b > number(0)) ? s.b - ddof : number(0);
  }

  static MK_INLINE V finish(S s, V ddof) {
    if constexpr (Op == op_mean) {
      return s.a / s.b;
    } else if constexpr (spreads) {
      V variance = s.d / freedom(s, ddof);
      return Op == op_std ? Math::sqrt(variance) : variance;
    } else if constexpr (Op == op_logsumexp) {
      return finite(s.a) + Math::log(s.b);
    } else {
      return s.a;
    }
  }

  static MK_INLINE I found_index(S s) { return s.index == no_index() ? ~no_index() : s.index; }

  // An infinite peak cannot be subtracted.
  static MK_INLINE V finite(V peak) { return peak - peak == number(0) ? peak : number(0); }
};

// Turns a row's values into its softmax, or into one of the other kinds of Normalize.
template <int Mode, typename V, typename Math>
struct Normalizer {
  V base, by, centre;

  template <typename I>
  static MK_INLINE Normalizer of(State<V, I> s, V ddof, V row_weight) {
    if constexpr (is_of_spread(Mode)) {
      using R = Reducer<op_std, V, I, Math>;
      V slope = Mode == var_gradient ? R::number(2) : R::number(1) / R::finish(s, ddof);
      return Normalizer{s.c, slope / R::freedom(s, ddof) * row_weight, s.a};
    }
    if constexpr (Mode == prod_gradient) {
      // A product that is 0, or too small to divide, has its least factor divided instead.
      using R = Reducer<op_prod, V, I, Math>;
      auto divides = R::finite(R::number(1) / s.c) != R::number(0);
      return Normalizer{divides ? s.c : s.b, divides ? row_weight : s.a * row_weight, s.c};
    }
    V base = counts_ties(Mode) ? s.a : Reducer<op_logsumexp, V, I, Math>::finite(s.a);
    if (Mode == log_softmax) return Normalizer{base, Math::log(s.b), base};
    V share = Math::template number<V>(1) / s.b;
    if (weighs_rows(Mode)) return Normalizer{base, share * row_weight, base};
    return Normalizer{base, Mode == log_softmax_gradient ? s.c * share : share, s.c * share};
  }

  MK_INLINE V apply(V x, V weight) const MK_THREAD {
    if (Mode == log_softmax) return (x - base) - by;
    if (is_of_spread(Mode)) return ((x - base) - centre) * by;
    if (Mode == prod_gradient) return x == base ? by : base / x * by;
    if constexpr (counts_ties(Mode)) {
      // A row with NaN has no ties, and gets 0 / 0 throughout.
      V zero = Math::template number<V>(0), one = Math::template number<V>(1);
      V sign = Mode != absmax_gradient ? one : x > zero ? one : x < zero ? -one : zero;
      return (tie_key<Mode, Math>(x) == base ? sign : zero) * by;
    }
    V p = Math::exp(x - base) * by;
    if (Mode == softmax_gradient) return p * (weight - centre);
    return Mode == log_softmax_gradient ? weight - p : p;
  }
};

}  // namespace reduce
}  // namespace mk
