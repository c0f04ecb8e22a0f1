// Moves many runs at once between an array and a buffer, so that short ones cost little.
#pragma once

#include "csrc/runtime/simd/runs.h"

namespace mk::MK_ISA {

// Runs that lie evenly apart, both in the array and in the buffer.
struct Rows {
  int64_t count, stride;     // within a run
  int64_t rows, row_stride;  // from run to run
  int64_t pitch;             // the same in the buffer
  int64_t ahead;             // the array will soon be needed this many elements on
};

// Calls body with a constant that is at least `count`, which is at most a vector's lanes.
template <typename Body>
MK_INLINE void with_bound(int64_t count, Body body) {
  if (vector_bytes == 64 && count <= 4) return body(std::integral_constant<int, 4>());
  if (vector_bytes == 64 && count <= 8) return body(std::integral_constant<int, 8>());
  body(std::integral_constant<int, 16>());
}

// Of runs of neighbours. `soon` is the array, ahead.
template <typename From, typename To, typename Stored>
MK_INLINE void convert_rows(const From* from, int64_t from_pitch, To* to, int64_t to_pitch,
                            const Rows& r, const Stored* soon) {
  constexpr int width = sizeof(From) == 8 ? lanes<double> : lanes<float>;
  int64_t whole = r.count & -width, rest = r.count - whole, rows = r.rows, step = r.row_stride;
  with_bound(rest, [&](auto most) __attribute__((always_inline)) {
    for (int64_t row = 0; row < rows; row++, from += from_pitch, to += to_pitch, soon += step) {
      for (int64_t i = 0; i < whole; i += width) {
        __builtin_prefetch(soon + i, 0, 2);
        store(to + i, load(from + i));
      }
      if (rest == 0) continue;
      __builtin_prefetch(soon + whole, 0, 2);
      store_part<most>(to + whole, load_part<most>(from + whole, rest), rest);
    }
  });
}

// Each run repeats one value.
template <typename T, typename Stored>
MK_INLINE void spread_rows(const Stored* from, const Rows& r, T* to) {
  int64_t whole = r.count & -lanes<T>, rest = r.count - whole, row = 0;
  if constexpr (std::is_same_v<T, float>) {
    // A real factor for both parts of complex values.
    for (; r.count == 2 && r.pitch == 2 && row + lanes<T> <= r.rows; row += lanes<T>) {
      T values[lanes<T>];
      read_run(from, r.row_stride, lanes<T>, values);
      store(to, interleave<0>(load(values), load(values)));
      store(to + lanes<T>, interleave<1>(load(values), load(values)));
      from += lanes<T> * r.row_stride, to += 2 * lanes<T>;
    }
  }
  with_bound(rest, [&](auto most) __attribute__((always_inline)) {
    for (; row < r.rows; row++, from += r.row_stride, to += r.pitch) {
      T value;
      read_run(from, 1, 1, &value);
      if constexpr (loads_as<T, Stored>) {
        for (int64_t i = 0; i < whole; i += lanes<T>) store(to + i, splat(value));
        store_part<most>(to + whole, splat(value), rest);
      } else {
        for (int64_t i = 0; i < r.count; i++) to[i] = value;
      }
    }
  });
}

template <typename T, typename Stored>
__attribute__((noinline)) void read_rows(const Stored* from, const Rows& r, T* to) {
  if (r.rows > 1 && r.row_stride == r.count * r.stride && r.pitch == r.count)
    return read_rows(from, {r.count * r.rows, r.stride, 1, 0, 0, r.ahead}, to);
  if (r.stride == 0) return spread_rows(from, r, to);
  if constexpr (loads_as<T, Stored>) {
    if (r.stride == 1) return convert_rows(from, r.row_stride, to, r.pitch, r, from + r.ahead);
  }
  for (int64_t row = 0; row < r.rows; row++)
    read_run(from + row * r.row_stride, r.stride, r.count, to + row * r.pitch);
}

// The way back, to runs of neighbours.
template <typename T, typename Stored>
__attribute__((noinline)) void write_rows(const T* from, const Rows& r, Stored* to) {
  convert_rows(from, r.pitch, to, r.row_stride, r, to + r.ahead);
}

}  // namespace mk::MK_ISA
