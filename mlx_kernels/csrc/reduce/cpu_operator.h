// One operator on SIMD vectors, behind an interface that hides its working type.
#pragma once

#include "reduce/cpu_kernel.h"
#include "reduce/operators.h"
#include "runtime/runs.h"
#include "runtime/vector_math.h"

namespace mk::MK_ISA {

using namespace reduce;

constexpr int vector_state_bytes = 5 * vector_bytes;

// `count` lines of `width` values in the working type. Each vector across has a state of its own.
struct Block {
  const void* values;
  const void* kept;  // like the values, 0 or 1; null if all are
  int64_t pitch, kept_pitch;
  int count, width;
  // The index of a value is first + line * line_step + lane * lane_step.
  int64_t first, line_step, lane_step;
  int64_t ahead;  // how far on to prefetch, if the values are the input's own
};

// Each works on the states of `width` values.
struct OperatorKernel {
  void (*clear)(const CpuReduction&, void* states, int width);
  void (*add)(const CpuReduction&, void* states, const Block&);
  void (*merge)(void* states, const void* others, int width);
  void (*merge_lanes)(void* state);
  // Writes results in the working type, or indices as integers of its size.
  void (*finish)(const void* states, int width, double ddof, void* results);
};

template <int Op, typename T>
struct VectorOperator {
  using Unsigned = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  using V = Vec<T>;
  using I = Vec<Unsigned>;
  using R = Reducer<Op, V, I, VectorMath>;
  using S = State<V, I>;

  static R reducer(const CpuReduction& r) {
    if constexpr (std::is_floating_point_v<T>)
      return {splat(T(-__builtin_inf())), splat(T(__builtin_inf()))};
    return {splat(T(std::is_signed_v<T> ? ~r.highest : 0)), splat(T(r.highest))};
  }

  static void clear(const CpuReduction& r, void* states, int width) {
    for (int v = 0; v * lanes<T> < width; v++) static_cast<S*>(states)[v] = reducer(r).empty();
  }

  template <int N, bool Masked>
  static MK_INLINE void add_lines(const R& reducer, S& state, const Block& block, int column,
                                  int& line, I lane_index) {
    for (; line + N <= block.count; line += N) {
      V values[N];
      decltype(V{} == V{}) kept[N];
      I indices[N];
      MK_UNROLL
      for (int i = 0; i < N; i++) {
        const T* from = static_cast<const T*>(block.values) + (line + i) * block.pitch + column;
        __builtin_prefetch(from + block.ahead, 0, 2);
        values[i] = load_as<V>(from);
        if (Masked)
          kept[i] = load_as<V>(static_cast<const T*>(block.kept) + (line + i) * block.kept_pitch +
                               column) != 0;
        indices[i] = lane_index + Unsigned((line + i) * block.line_step);
      }
      reducer.template add<N, Masked>(state, values, kept, indices);
    }
  }

  static void add(const CpuReduction& r, void* states, const Block& given) {
    const Block block = given;
    const R ours = reducer(r);
    I lane_index;
    for (int lane = 0; lane < lanes<T>; lane++) lane_index[lane] = lane;
    lane_index = lane_index * Unsigned(block.lane_step) + Unsigned(block.first);
    for (int column = 0; column < block.width; column += lanes<T>) {
      S state = static_cast<S*>(states)[column / lanes<T>];
      int line = 0;
      if (block.kept) {
        if constexpr (sizeof(T) == 4)
          add_lines<4, true>(ours, state, block, column, line, lane_index);
        add_lines<1, true>(ours, state, block, column, line, lane_index);
      } else {
        add_lines<sizeof(T) == 4 ? 8 : 4, false>(ours, state, block, column, line, lane_index);
        if constexpr (sizeof(T) == 4)
          add_lines<2, false>(ours, state, block, column, line, lane_index);
        add_lines<1, false>(ours, state, block, column, line, lane_index);
      }
      static_cast<S*>(states)[column / lanes<T>] = state;
    }
  }

  static void merge(void* states, const void* others, int width) {
    S* ours = static_cast<S*>(states);
    for (int v = 0; v * lanes<T> < width; v++)
      ours[v] = R::merge(ours[v], static_cast<const S*>(others)[v]);
  }

  template <int Mask = lanes<T> / 2>
  static MK_INLINE S across_lanes(S s) {
    if constexpr (Mask == 0) {
      return s;
    } else {
      return across_lanes<Mask / 2>(
          R::merge(s, S{swap_lanes<Mask>(s.a), swap_lanes<Mask>(s.b), swap_lanes<Mask>(s.c),
                        swap_lanes<Mask>(s.d), swap_lanes<Mask>(s.index)}));
    }
  }

  static void merge_lanes(void* state) {
    *static_cast<S*>(state) = across_lanes(*static_cast<S*>(state));
  }

  static void finish(const void* states, int width, double ddof, void* results) {
    for (int v = 0; v * lanes<T> < width; v++) {
      S state = static_cast<const S*>(states)[v];
      static_cast<V*>(results)[v] =
          finds_index(Op) ? V(R::found_index(state)) : R::finish(state, splat(T(ddof)));
    }
  }

  static constexpr OperatorKernel kernel = {clear, add, merge, merge_lanes, finish};
};

template <int Op = 0>
const OperatorKernel& operator_kernel(int op, Element work) {
  if constexpr (Op + 1 < operators) {
    if (op != Op) return operator_kernel<Op + 1>(op, work);
  }
  if constexpr (Op < op_mean) {
    if (work == Element::u64) return VectorOperator<Op, uint64_t>::kernel;
  }
  if constexpr (Op > op_prod && Op < op_mean) {
    if (work == Element::i64) return VectorOperator<Op, int64_t>::kernel;
  }
  return work == Element::f64 ? VectorOperator<Op, double>::kernel
                              : VectorOperator<Op, float>::kernel;
}

template <typename Body>
MK_INLINE void with_working_type(Element work, Body body) {
  if (work == Element::f32) return body(static_cast<float*>(nullptr));
  if (work == Element::f64) return body(static_cast<double*>(nullptr));
  body(static_cast<uint64_t*>(nullptr));
}

}  // namespace mk::MK_ISA
