// The CPU's inner loop: a product of small matrices that lie in the cache, with no packing.
#pragma once

#include "csrc/runtime/simd/vector.h"

namespace mk::MK_ISA {

// c = a @ b. With `adds` that is added to c, and with `keeps`, to c * keeps. `a` has any strides.
// The rows of b and c are whole vectors.
template <typename B>
struct SmallProduct {
  const float* a;
  int64_t a_row, a_column;
  const B* b;
  int64_t b_pitch;
  float* c;
  int64_t c_pitch;
  int rows, columns, depth;
  bool adds = false;
  const float* keeps = nullptr;  // a factor for each column

  template <int Down, int Across>
  MK_INLINE void multiply_block(int row, int column) const {
    Vec<float> sums[Down][Across] = {};
    const float* left = a + row * a_row;
    const B* right = b + column;
    for (int k = 0; k < depth; k++, left += a_column, right += b_pitch) {
      Vec<float> values[Across];
      MK_UNROLL
      for (int j = 0; j < Across; j++) values[j] = load(right + j * lanes<float>);
      MK_UNROLL
      for (int i = 0; i < Down * Across; i++) {
        Vec<float>& sum = sums[i / Across][i % Across];
        sum = multiply_add(splat(left[i / Across * a_row]), values[i % Across], sum);
      }
    }
    MK_UNROLL
    for (int i = 0; i < Down * Across; i++) {
      int at = column + i % Across * lanes<float>;
      float* to = c + (row + i / Across) * c_pitch + at;
      Vec<float> sum = sums[i / Across][i % Across];
      store(to, keeps  ? multiply_add(load(to), load(keeps + at), sum)
                : adds ? load(to) + sum
                       : sum);
    }
  }

  template <int Across>
  __attribute__((noinline)) void multiply_strip(int column) const {
    int row = 0;
    for (; row + 6 <= rows && rows - row != 8; row += 6) multiply_block<6, Across>(row, column);
    for (; row + 4 <= rows; row += 4) multiply_block<4, Across>(row, column);
    if (rows - row == 3) return multiply_block<3, Across>(row, column);
    for (; row < rows; row++) multiply_block<1, Across>(row, column);
  }

  void run() const {
    constexpr int across = vector_registers / 8, width = across * lanes<float>;
    int column = 0;
    for (; column + width <= columns; column += width) multiply_strip<across>(column);
    for (; column < columns; column += lanes<float>) multiply_strip<1>(column);
  }
};

// Calls visit(row, column, vector) for the vectors of the transpose of `from`, which has whole
// vectors' worth of rows and of columns.
template <typename Visit>
MK_INLINE void visit_transpose(const float* from, int pitch, int rows, int columns, Visit visit) {
  constexpr int width = lanes<float>;
  for (int row = 0; row < rows; row += width) {
    for (int column = 0; column < columns; column += width) {
      Vec<float> square[width];
      MK_UNROLL
      for (int i = 0; i < width; i++) square[i] = load(from + (row + i) * pitch + column);
      transpose(square);
      MK_UNROLL
      for (int i = 0; i < width; i++) visit(column + i, row, square[i]);
    }
  }
}

}  // namespace mk::MK_ISA
