// The CPU's inner loops for an unmasked matrix whose rows or columns in memory are a few vectors
// long at most. Their sums never leave the registers.
#pragma once

#include "csrc/runtime/simd/turn.h"

namespace mk::MK_ISA {

// y += rows times x. y has room for a whole last vector.
template <typename T, typename Stored>
void add_short_rows(const Stored* from, int64_t stride, int rows, int length, const T* x, T* y) {
  constexpr int width = lanes<T>;
  int whole = (length - 1) & -width, rest = length - whole;
  const Vec<T> last = load_part(x + whole, rest);
  auto add = [&](int row, auto offset_of) __attribute__((always_inline)) {
    const Stored* first = from + row * stride;
    Vec<T> sums[width];
    MK_UNROLL
    for (int i = 0; i < width; i++) sums[i] = load_part(first + offset_of(i) + whole, rest) * last;
    for (int at = 0; at < whole; at += width) {
      MK_UNROLL
      for (int i = 0; i < width; i++)
        sums[i] = multiply_add(load(first + offset_of(i) + at), load(x + at), sums[i]);
    }
    store(y + row, load(y + row) + sum_each(sums));
  };
  int64_t step = width * stride * sizeof(Stored);
  int row = 0;
  if constexpr (sizeof(T) == 4) {
    auto add_turned = [=]<int Count>(int first, const Vec<T>(&columns)[Count]) {
      Vec<T> sum = load(y + first);
      MK_UNROLL
      for (int i = 0; i < Count; i++)
        sum = i < length ? multiply_add(columns[i], splat(x[i]), sum) : sum;
      store(y + first, sum);
    };
    if (is_tiny(length, stride)) row = turn_tiny_rows(from, stride, rows, rows, add_turned);
  }
  for (; row + width <= rows; row += width) {
    for (int64_t at = 0; at < step && stride < 2 * length; at += 64)
      __builtin_prefetch(reinterpret_cast<const char*>(from + row * stride) + step + 2048 + at);
    add(row, [&](int i) { return i * stride; });
  }
  if (row < rows) add(row, [&](int i) { return least(i, rows - 1 - row) * stride; });
}

// Returns how many of the columns it has added. Several of them share a vector.
template <typename Stored>
int add_tiny_columns(const Stored* from, int stride, int columns, const float* x, float* y) {
  Vec<float> sums[lanes<float>] = {};
  int done = turn_tiny_rows(from, stride, columns, columns,
                            [&]<int Count>(int first, const Vec<float>(&rows)[Count]) {
                              MK_UNROLL
                              for (int i = 0; i < Count; i++)
                                sums[i] = multiply_add(rows[i], load(x + first), sums[i]);
                            });
  store(y, load(y) + sum_each(sums));
  return done;
}

// y += columns times x, for few enough columns to stay in the nearest cache.
template <typename T, typename Stored>
void add_short_columns(const Stored* from, int64_t stride, int columns, int length, const T* x,
                       T* y) {
  constexpr int chains = 8;
  int done = 0;
  if constexpr (sizeof(T) == 4) {
    if (is_tiny(length, stride)) done = add_tiny_columns(from, stride, columns, x, y);
  }
  for (int row = 0; row < length; row += lanes<T>) {
    int count = least(length - row, lanes<T>), column = done;
    Vec<T> sums[chains] = {};
    auto add = [&](int i, Vec<T>& sum) __attribute__((always_inline)) {
      sum = multiply_add(load_part(from + i * stride + row, count), splat(x[i]), sum);
    };
    for (; column + chains <= columns; column += chains) {
      // All the passes together ask for the columns after these.
      for (int at = 0; at < chains * lanes<T>; at += 64 / sizeof(Stored))
        __builtin_prefetch(from + (columns + column) * stride + chains * row + at);
      MK_UNROLL
      for (int i = 0; i < chains; i++) add(column + i, sums[i]);
    }
    for (; column < columns; column++) add(column, sums[0]);
    MK_UNROLL
    for (int i = chains - 1; i > 0; i--) sums[(i - 1) / 2] += sums[i];
    store(y + row, load(y + row) + sums[0]);
  }
}

}  // namespace mk::MK_ISA
