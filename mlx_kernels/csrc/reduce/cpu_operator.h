// One operator on SIMD vectors, behind an interface that hides its working type.
#pragma once

#include "csrc/reduce/cpu_kernel.h"
#include "csrc/runtime/simd/math.h"
#include "csrc/runtime/simd/rows.h"
#include "metal/reduce/operators.h"

namespace mk::MK_ISA {

using namespace reduce;

constexpr int vector_state_bytes = 5 * vector_bytes;

// `count` lines of `width` values in the working type. Each vector across has a state of its own.
struct Block {
  const void* values;
  const void* kept;  // like the values, 0 or 1; null if all are
  const void* weights;
  int64_t pitch;
  int count, width;
  // The index of a value is first + line * line_step + lane * lane_step.
  int64_t first, line_step, lane_step;
};

// Runs of float values in the input itself, each with a state of its own. A run is at least a
// vector of neighbours, or with a `pitch`, whole blocks of vectors that far apart.
struct Runs {
  const void* values;
  Element element;
  int runs, count;
  int64_t run_stride, pitch, ahead;  // ahead is how far on to prefetch
  int64_t first;                     // the index of each run's first value
};

constexpr int block_vectors = 8;

// Each works on the states of `width` values.
struct OperatorKernel {
  void (*clear)(const CpuReduction&, void* states, int width);
  void (*add)(const CpuReduction&, void* states, const Block&);
  void (*add_runs)(const CpuReduction&, void* states, const Runs&);
  void (*merge)(void* states, const void* others, int width);
  void (*merge_lanes)(void* state);
  // Merges the lanes of state i, of a vector's worth of states, into lane i of `state`.
  void (*gather_lanes)(void* states, void* state);
  // Writes results in the working type, or indices as integers of its size. Imaginary parts
  // follow, after max_tile_outputs values. Returns false if the values were not moderate after all.
  bool (*finish)(const void* states, int width, double ddof, void* results);
};

template <int Op, typename T, int Mode = no_epilogue, int Kind = real_values>
struct VectorOperator {
  using Unsigned = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  using V = Vec<T>;
  using I = Vec<Unsigned>;
  using R = Reducer<Op, V, I, VectorMath, Mode, Kind>;
  using S = State<V, I>;

  static R reducer(const CpuReduction& r) {
    if constexpr (std::is_floating_point_v<T>)
      return {splat(T(-__builtin_inf())), splat(T(__builtin_inf()))};
    return {splat(T(std::is_signed_v<T> ? ~r.highest : 0)), splat(T(r.highest))};
  }

  // Most operators use a fifth of a state, and short rows would spend their time storing the rest.
  static MK_INLINE void put(S& to, const S& state) {
    to.a = state.a;
    if (R::state_values > 1) to.b = state.b;
    if (R::state_values > 2) to.c = state.c, to.d = state.d;
    if (R::uses_index) to.index = state.index;
  }

  static void clear(const CpuReduction& r, void* states, int width) {
    for (int v = 0; v * lanes<T> < width; v++) put(static_cast<S*>(states)[v], reducer(r).empty());
  }

  template <int N, bool Masked>
  static MK_INLINE void add_lines(const R& reducer, S& state, const Block& block, int column,
                                  int& line, I lane_index) {
    for (; line + N <= block.count; line += N) {
      V values[N], weights[N];
      decltype(V{} == V{}) kept[N];
      I indices[N];
      MK_UNROLL
      for (int i = 0; i < N; i++) {
        int64_t at = (line + i) * block.pitch + column;
        values[i] = load_as<V>(static_cast<const T*>(block.values) + at);
        if (Masked) kept[i] = load_as<V>(static_cast<const T*>(block.kept) + at) != 0;
        if (R::is_complex || sums_weights(Mode))
          weights[i] = load_as<V>(static_cast<const T*>(block.weights) + at);
        indices[i] = lane_index + Unsigned((line + i) * block.line_step);
      }
      reducer.template add<N, Masked>(state, values, kept, indices, weights);
    }
  }

  // N vectors of each run, from vector `done` on. A ragged run's last vector ends where the run
  // does, and its lanes that were read before do not count.
  template <int N, bool Ragged, typename Stored>
  static MK_INLINE void add_vectors(const R& reducer, S* states, const Runs& runs, int done) {
    int64_t pitch = runs.pitch ? runs.pitch : lanes<T>, offsets[N];
    decltype(V{} == V{}) kept[N];
    I terms[N];
    MK_UNROLL
    for (int i = 0; i < N; i++) {
      offsets[i] =
          Ragged ? least((done + i) * lanes<T>, runs.count - lanes<T>) : (done + i) * pitch;
      terms[i] = runs.pitch ? splat(Unsigned(done + i)) : lane_numbers<I>() + Unsigned(offsets[i]);
      kept[i] = terms[i] >= Unsigned((done + i) * lanes<T>);
    }
    for (int run = 0; run < runs.runs; run++) {
      const Stored* from = static_cast<const Stored*>(runs.values) + run * runs.run_stride;
      V values[N];
      I indices[N];
      MK_UNROLL
      for (int i = 0; i < N; i++) {
        __builtin_prefetch(from + offsets[i] + runs.ahead, 0, 2);
        values[i] = load(from + offsets[i]);
        indices[i] = terms[i] + Unsigned(runs.first);
      }
      S state = states[run];
      reducer.template add<N, Ragged>(state, values, kept, indices, values);
      put(states[run], state);
    }
  }

  static void add_runs(const CpuReduction& r, void* given, const Runs& given_runs) {
    if constexpr (std::is_same_v<T, float> && !R::is_complex && !sums_weights(Mode)) {
      const Runs runs = given_runs;
      const R ours = reducer(r);
      S* states = static_cast<S*>(given);
      with_float_type<T>(runs.element, [&]<typename Stored>(Stored*) {
        int done = 0, whole = runs.pitch ? runs.count : runs.count / lanes<T>;
        for (; done + block_vectors <= whole; done += block_vectors)
          add_vectors<block_vectors, false, Stored>(ours, states, runs, done);
        for (; !runs.pitch && done * lanes<T> < runs.count; done += 4)
          add_vectors<4, true, Stored>(ours, states, runs, done);
      });
    }
  }

  static void add(const CpuReduction& r, void* states, const Block& given) {
    const Block block = given;
    const R ours = reducer(r);
    I lane_index = lane_numbers<I>() * Unsigned(block.lane_step) + Unsigned(block.first);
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
      put(static_cast<S*>(states)[column / lanes<T>], state);
    }
  }

  static void merge(void* states, const void* others, int width) {
    S* ours = static_cast<S*>(states);
    for (int v = 0; v * lanes<T> < width; v++)
      put(ours[v], R::merge(ours[v], static_cast<const S*>(others)[v]));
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

  template <int Parity>
  static MK_INLINE S alternate_lanes(const S& s, const S& t) {
    return {alternate<Parity>(s.a, t.a), alternate<Parity>(s.b, t.b), alternate<Parity>(s.c, t.c),
            alternate<Parity>(s.d, t.d), alternate<Parity>(s.index, t.index)};
  }

  static void gather_lanes(void* given, void* state) {
    S* states = static_cast<S*>(given);
    for (int count = lanes<T> / 2; count > 0; count /= 2) {
      for (int i = 0; i < count; i++) {
        S merged = R::merge(alternate_lanes<0>(states[2 * i], states[2 * i + 1]),
                            alternate_lanes<1>(states[2 * i], states[2 * i + 1]));
        put(count > 1 ? states[i] : *static_cast<S*>(state), merged);
      }
    }
  }

  static bool finish(const void* states, int width, double ddof, void* results) {
    auto moderate = V{} == V{};
    for (int v = 0; v * lanes<T> < width; v++) {
      S state = static_cast<const S*>(states)[v];
      static_cast<V*>(results)[v] =
          finds_index(Op) ? V(R::found_index(state)) : R::finish(state, splat(T(ddof)));
      if constexpr (R::has_complex_result)
        static_cast<V*>(results)[v + max_tile_outputs / lanes<T>] = R::finish_imaginary(state);
      if constexpr (Kind == moderate_values) {
        auto fits = R::in_range(state);
        moderate &=
            (v + 1) * lanes<T> <= width ? fits : fits | (lane_numbers<V>() >= T(width % lanes<T>));
      }
    }
    return VectorMath::in_every_lane(moderate);
  }

  static constexpr OperatorKernel kernel = {clear,       add,          add_runs, merge,
                                            merge_lanes, gather_lanes, finish};
};

template <int Op, int Mode = no_epilogue>
const OperatorKernel& float_kernel(Element work, Values kind) {
  if constexpr (Op == op_var || Op == op_std || is_of_spread(Mode)) {
    if (kind == moderate_values && work == Element::f32)
      return VectorOperator<Op, float, Mode, moderate_values>::kernel;
  }
  return work == Element::f64 ? VectorOperator<Op, double, Mode>::kernel
                              : VectorOperator<Op, float, Mode>::kernel;
}

// Calls body with `mode` as a constant, which is at least First.
template <int First, typename Body>
MK_INLINE decltype(auto) with_mode(Epilogue mode, Body body) {
  if constexpr (First + 1 < epilogues) {
    if (mode != First) return with_mode<First + 1>(mode, body);
  }
  return body(std::integral_constant<int, First>());
}

template <int Op = 0>
const OperatorKernel& operator_kernel(int op, Element work, Epilogue mode, Values kind) {
  if constexpr (Op + 1 < operators) {
    if (op != Op) return operator_kernel<Op + 1>(op, work, mode, kind);
  } else if (mode >= min_gradient) {
    return with_mode<min_gradient>(mode, [&](auto constant) -> auto& {
      // These two have one state.
      return float_kernel<Op, constant == layer_norm ? var_gradient : constant()>(work, kind);
    });
  }
  if constexpr (Op >= op_prod && Op < op_mean && Op != op_absmax) {
    if (kind == complex_values)
      return VectorOperator<Op, float, no_epilogue, complex_values>::kernel;
  }
  if constexpr (Op < op_mean) {
    if (work == Element::u64) return VectorOperator<Op, uint64_t>::kernel;
  }
  if constexpr (Op > op_prod && Op < op_mean) {
    if (work == Element::i64) return VectorOperator<Op, int64_t>::kernel;
  }
  return float_kernel<Op>(work, kind);
}

template <typename Body>
MK_INLINE void with_working_type(Element work, Body body) {
  if (work == Element::f32) return body(static_cast<float*>(nullptr));
  if (work == Element::f64) return body(static_cast<double*>(nullptr));
  body(static_cast<uint64_t*>(nullptr));
}

}  // namespace mk::MK_ISA
