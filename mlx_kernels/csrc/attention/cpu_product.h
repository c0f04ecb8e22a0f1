// The CPU's inner loop: a product of small matrices that lie in the cache, with no packing.
#pragma once

#include "csrc/runtime/simd/vector.h"

namespace mk::MK_ISA {

// Rows in memory or in scratch.
template <typename Stored>
struct DenseRows {
  const Stored* start;
  int64_t pitch;

  MK_INLINE Vec<float> at(int64_t row, int64_t i) const { return load(start + row * pitch + i); }
};

// c = factor * a @ b. With `adds` that is added to c, and with `keeps`, to c * keeps. `a` has any
// strides. The rows of b and c are whole vectors. Values is as in multiply_words.
template <typename Rows, int Values = 1>
struct SmallProduct {
  const float* a;
  int64_t a_row, a_column;
  Rows b;
  float* c;
  int64_t c_pitch;
  int rows, columns, depth;
  float factor = 1;
  bool adds = false;
  const float* keeps = nullptr;  // a factor for each column

  template <int Down, int Across>
  MK_INLINE void multiply_block(int row, int column) const {
    Vec<float> sums[Down][Across] = {};
    // This changes nothing, but shows the compiler which vectors share a load.
    column &= -Across * lanes<float>;
    const float* left = a + row * a_row;
    for (int k = 0; k < depth; k++, left += a_column) {
      Vec<float> values[Across];
      MK_UNROLL
      for (int j = 0; j < Across; j++) values[j] = b.at(k, column + j * lanes<float>);
      MK_UNROLL
      for (int i = 0; i < Down * Across; i++) {
        Vec<float>& sum = sums[i / Across][i % Across];
        sum = multiply_words<Values>(splat(left[i / Across * a_row]), values[i % Across], sum);
      }
    }
    // Copies, since a store could change the members.
    float* const corner = c + row * c_pitch + column;
    const int64_t pitch = c_pitch;
    const float* const kept = keeps ? keeps + column : nullptr;
    const Vec<float> by = splat(factor);
    const bool is_added = adds;
    MK_UNROLL
    for (int i = 0; i < Down * Across; i++) {
      int at = i % Across * lanes<float>;
      float* to = corner + i / Across * pitch + at;
      Vec<float> sum = sums[i / Across][i % Across];
      store(to, kept       ? multiply_add(load(to), load(kept + at), sum * by)
                : is_added ? multiply_add(sum, by, load(to))
                           : sum * by);
    }
  }

  template <int Across>
  __attribute__((noinline)) void multiply_strip(int column) const {
    int row = 0;
    for (; row + 6 <= rows && rows - row != 8; row += 6) multiply_block<6, Across>(row, column);
    for (; row + 4 <= rows; row += 4) multiply_block<4, Across>(row, column);
    if (rows - row == 3) return multiply_block<3, Across>(row, column);
    if (rows - row == 2) return multiply_block<2, Across>(row, column);
    for (; row < rows; row++) multiply_block<1, Across>(row, column);
  }

  void run() const {
    constexpr int across = vector_registers / 8, width = across * lanes<float>;
    int column = 0;
    for (; column + width <= columns; column += width) multiply_strip<across>(column);
    for (; column < columns; column += lanes<float>) multiply_strip<1>(column);
  }
};

using FloatProduct = SmallProduct<DenseRows<float>>;

#if defined(__AVX512BF16__)

// Each two rows become one of pairs, which are rounded to bfloat16.
inline void pair_rows(DenseRows<float> from, int rows, int columns, float* to) {
  auto numbers = lane_numbers<Vec<uint16_t>>();
  auto order = __m512i((numbers >> 1) + ((numbers & 1) << 4));
  for (int row = 0; row < rows; row += 2) {
    for (int i = 0; i < columns; i += 16, to += 16) {
      Vec<float> second = row + 1 < rows ? from.at(row + 1, i) : Vec<float>{};
      auto both = __m512i(_mm512_cvtne2ps_pbh(second, from.at(row, i)));
      store(to, Vec<float>(_mm512_permutexvar_epi16(order, both)));
    }
  }
}

// Rounds both operands to bfloat16, whose products run twice as fast. One stride of `a` is 1.
inline void run_in_bfloat16(const FloatProduct& p, float* spare) {
  int depth = (p.depth + 1) / 2, rows = (p.rows + 15) & -16, words = (depth + 15) & -16;
  float* a = spare + depth * p.columns;
  pair_rows(p.b, p.depth, p.columns, spare);
  if (p.a_row == 1) pair_rows({p.a, p.a_column}, p.depth, rows, a);
  for (int k = 0; p.a_row != 1 && k < p.depth; k += 32) {
    uint32_t present = _bzhi_u32(~0u, least(p.depth - k, 32));
    for (int row = 0; row < p.rows; row++) {
      const float* from = p.a + row * p.a_row + k;
      store(a + row * words + k / 2,
            Vec<float>(_mm512_cvtne2ps_pbh(_mm512_maskz_loadu_ps(present >> 16, from + 16),
                                           _mm512_maskz_loadu_ps(present, from))));
    }
  }
  SmallProduct<DenseRows<float>, 2>{a,
                                    p.a_row == 1 ? 1 : words,
                                    p.a_row == 1 ? rows : 1,
                                    {spare, p.columns},
                                    p.c,
                                    p.c_pitch,
                                    p.rows,
                                    p.columns,
                                    depth,
                                    p.factor,
                                    p.adds,
                                    p.keeps}
      .run();
}

#else

inline void run_in_bfloat16(const FloatProduct& p, float*) {
  p.run();
}

#endif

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
