// A thread's states: one for each of its C::rows outputs, and for each operator in C::ops.
#pragma once

#include "metal/portable/math.h"
#include "metal/portable/threads.h"
#include "metal/portable/wide.h"
#include "metal/reduce/operators.h"

namespace mk {
namespace reduce {

template <int Op, typename Sum, typename Ordered, typename Real>
using ByKind = typename Either<(Op <= op_prod), Sum,
                               typename Either<(Op < op_mean), Ordered, Real>::Type>::Type;

template <typename T>
MK_INLINE T shuffled(T value, int mask) {
  if constexpr (sizeof(T) == 8) {
    return T(uint64_t(shuffled(uint(value >> 32), mask)) << 32 | shuffled(uint(value), mask));
  } else {
    return shuffle_xor(value, mask);
  }
}

struct Outputs {
  device uint8_t* of[operators];
};

// The operators from Op on. Each level handles one, if it is wanted, and passes on to the next.
template <typename C, int Kind, int Op = 0, bool End = (C::ops >> Op) == 0>
struct States {
  MK_CONST bool wanted = (C::ops >> Op & 1) != 0;
  using V = ByKind<Op, typename C::SumWork, typename C::OrderedWork, float>;
  using Out =
      ByKind<Op, typename C::SumOut,
             typename Either<Op == op_all || Op == op_any, bool, typename C::OrderedOut>::Type,
             typename C::RealOut>;
  using R = Reducer<Op, V, uint, MathFor<typename C::RealOut>, C::epilogue, Kind>;
  using S = State<V, uint>;

  S states[C::rows];
  States<C, Kind, Op + 1> next;

  static MK_INLINE R reducer() {
    if constexpr (Op >= op_mean || C::integer_bits == 0) {
      return R{V(as_type<float>(0xff800000u)), V(as_type<float>(0x7f800000u))};
    } else {
      constexpr uint64_t highest = ~uint64_t(0) >> (64 - C::integer_bits);
      return R{V(C::is_signed ? ~highest : 0), V(highest)};
    }
  }

  MK_INLINE void clear() thread {
    const R ours = reducer();
    MK_UNROLL
    for (int r = 0; r < C::rows; r++) states[r] = ours.empty();
    next.clear();
  }

  template <int N, bool Masked, typename T>
  MK_INLINE void add(int row, const thread T* values, const thread bool* kept,
                     const thread uint* indices, const thread float* beside) thread {
    if constexpr (wanted) {
      V x[N], w[N];
      MK_UNROLL
      for (int i = 0; i < N; i++) x[i] = V(values[i]), w[i] = V(beside[i]);
      const R r = reducer();
      r.template add<N, Masked>(states[row], x, kept, indices, w);
    }
    next.template add<N, Masked>(row, values, kept, indices, beside);
  }

  // False if the values were not moderate after all.
  MK_INLINE bool in_range() const thread {
    bool fits = next.in_range();
    if constexpr (wanted && R::spreads) {
      MK_UNROLL
      for (int r = 0; r < C::rows; r++) fits = fits & R::in_range(states[r]);
    }
    return fits;
  }

  // Afterwards the first lane of each output holds its state; for an epilogue, all do.
  MK_INLINE void merge_lanes(threadgroup float* memory, uint index) thread {
    constexpr uint step = C::across ? C::threads / C::lanes : 1;
    constexpr uint shuffled_lanes = step >= simd_lanes             ? 1
                                    : C::lanes * step < simd_lanes ? C::lanes
                                                                   : simd_lanes / step;
    constexpr uint slots = C::lanes / shuffled_lanes;
    MK_UNROLL
    for (int r = 0; r < (wanted ? C::rows : 0); r++) {
      MK_UNROLL
      for (uint mask = step; mask < step * shuffled_lanes; mask *= 2) {
        S other = states[r];
        other.a = shuffled(other.a, mask);
        if (R::state_values > 1) other.b = shuffled(other.b, mask);
        if (R::state_values > 2) other.c = shuffled(other.c, mask);
        if (R::state_values > 3) other.d = shuffled(other.d, mask);
        if (R::uses_index) other.index = shuffled(other.index, mask);
        states[r] = R::merge(states[r], other);
      }
      if constexpr (slots > 1) {
        uint lane = index / step % C::lanes, output = C::across ? index % step : index / C::lanes;
        threadgroup S* shared = reinterpret_cast<threadgroup S*>(memory) + output * slots;
        barrier();
        if (lane % shuffled_lanes == 0) shared[lane / shuffled_lanes] = states[r];
        barrier();
        if (lane == 0 || walks_again(C::epilogue)) {
          states[r] = shared[0];
          for (uint slot = 1; slot < slots; slot++) states[r] = R::merge(states[r], shared[slot]);
        }
      }
    }
    next.merge_lanes(memory, index);
  }

  // Scratch is [operator][output][split]. `plane` is the bytes of one operator.
  MK_INLINE void save(int row, device uint8_t* to, int64_t plane) const thread {
    if constexpr (wanted) *reinterpret_cast<device S*>(to) = states[row];
    next.save(row, wanted ? to + plane : to, plane);
  }

  MK_INLINE void restore(int row, const device uint8_t* from, int64_t plane) thread {
    if constexpr (wanted)
      states[row] = R::merge(states[row], *reinterpret_cast<const device S*>(from));
    next.restore(row, wanted ? from + plane : from, plane);
  }

  MK_INLINE void finish(int row, const thread Outputs& outs, int64_t at, float ddof) const thread {
    if constexpr (wanted && finds_index(Op)) {
      reinterpret_cast<device uint*>(outs.of[Op])[at] = R::found_index(states[row]);
    } else if constexpr (wanted && R::has_complex_result) {
      float parts[2] = {R::finish(states[row], ddof), R::finish_imaginary(states[row])};
      store_wide<2>(parts, reinterpret_cast<device float*>(outs.of[Op]) + 2 * at);
    } else if constexpr (wanted) {
      reinterpret_cast<device Out*>(outs.of[Op])[at] = Out(R::finish(states[row], V(ddof)));
    }
    next.finish(row, outs, at, ddof);
  }

  MK_INLINE State<float, uint> logsumexp(int row) const thread {
    if constexpr (Op == op_logsumexp) {
      return states[row];
    } else {
      return next.logsumexp(row);
    }
  }
};

template <typename C, int Kind, int Op>
struct States<C, Kind, Op, true> {
  MK_INLINE void clear() thread {}
  MK_INLINE bool in_range() const thread { return true; }
  template <int N, bool Masked, typename T>
  MK_INLINE void add(int, const thread T*, const thread bool*, const thread uint*,
                     const thread float*) thread {}
  MK_INLINE void merge_lanes(threadgroup float*, uint) thread {}
  MK_INLINE void save(int, device uint8_t*, int64_t) const thread {}
  MK_INLINE void restore(int, const device uint8_t*, int64_t) thread {}
  MK_INLINE void finish(int, const thread Outputs&, int64_t, float) const thread {}
};

}  // namespace reduce
}  // namespace mk
