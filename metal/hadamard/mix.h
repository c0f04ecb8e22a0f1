// Hadamard matrices small enough for registers. T is float on a GPU, a SIMD vector on the CPU.
#pragma once

#include "metal/portable/language.h"

namespace mk {
namespace hadamard {

constexpr bool is_small_order(int order) {
  return order == 12 || order == 20 || order == 28;
}

// The matrices from Sloane's library that MLX uses too. A set bit is -1.
constexpr uint32_t small_order_row(int order, int row) {
  constexpr uint32_t order_12[] = {0x002, 0xaab, 0x3c8, 0x96e, 0xf20, 0x5ba,
                                   0xc8c, 0x6e6, 0x23c, 0xb96, 0x8f0, 0xe5a};
  constexpr uint32_t order_20[] = {0x933de, 0x2e3bd, 0x5477b, 0xa0ef7, 0x499ef, 0x637c1, 0xc6ba2,
                                   0x8d764, 0x1aee8, 0x359f0, 0x0fa53, 0x174a7, 0x26d4e, 0x45e9c,
                                   0x83d39, 0xf7a6d, 0xef4fa, 0xdedd5, 0xbdf8b, 0x7bf36};
  constexpr uint32_t order_28[] = {0xcd69e7e, 0x9ad7c7d, 0x37ab8fb, 0x6d571f7, 0xd8ae3ef, 0xb3587df,
                                   0x66b4f3f, 0xb467f43, 0x6acbe87, 0xd593d8e, 0xab27b9c, 0x564f7b8,
                                   0xac9aff0, 0x5b31fe1, 0x87fb325, 0x0ff66ca, 0x1decd95, 0x39ddb2a,
                                   0x71bf654, 0xe17eca9, 0xc2fd9d2, 0xfcf1299, 0xfbe2532, 0xf7c4ae4,
                                   0xef8d549, 0xdf1ea13, 0xbe3d4a6, 0x7e7a94c};
  return order == 12 ? order_12[row] : order == 20 ? order_20[row] : order_28[row];
}

// The signs of a small order as a table that the compiler folds away. Bit i of
// quads[row][group] is set if the entry in column 4 group + i is -1.
template <int Order>
struct SignQuads {
  uint8_t quads[Order][Order / 4];
};

template <int Order, bool Transposed>
constexpr SignQuads<Order> sign_quads() {
  SignQuads<Order> table = {};
  for (int row = 0; row < Order; row++) {
    for (int column = 0; column < Order; column++) {
      uint32_t bit = Transposed ? small_order_row(Order, column) >> row
                                : small_order_row(Order, row) >> column;
      table.quads[row][column / 4] |= uint8_t((bit & 1) << (column % 4));
    }
  }
  return table;
}

// The eight sums a +- b +- c +- d, in twelve additions. Bits 0, 1 and 2 of the index negate
// b, c and d. Every row of a +-1 matrix then needs one addition for four columns.
template <int Stride, typename T>
MK_INLINE void signed_sums(const MK_THREAD T* x, MK_THREAD T* sums) {
  T front[2] = {x[0] + x[Stride], x[0] - x[Stride]};
  T back[2] = {x[2 * Stride] + x[3 * Stride], x[2 * Stride] - x[3 * Stride]};
  MK_UNROLL
  for (int i = 0; i < 8; i++) {
    T pair = back[((i >> 1) ^ (i >> 2)) & 1];
    sums[i] = (i & 2) != 0 ? front[i & 1] - pair : front[i & 1] + pair;
  }
}

// Which of the signed sums a quad of signs needs. It is subtracted if the quad's bit 0 is set.
constexpr int signed_sum_index(int signs) {
  return ((signs & 1) != 0 ? signs ^ 15 : signs) >> 1;
}

// Multiplies x[0], x[Stride], ... by the matrix of order Radix: a power of two or a small order.
template <int Radix, bool Transposed, int Stride, typename T>
MK_INLINE void mix(MK_THREAD T* x) {
  if constexpr (is_small_order(Radix)) {
    constexpr SignQuads<Radix> table = sign_quads<Radix, Transposed>();
    T y[Radix];
    MK_UNROLL
    for (int group = 0; group < Radix / 4; group++) {
      T sums[8];
      signed_sums<Stride>(x + 4 * group * Stride, sums);
      MK_UNROLL
      for (int row = 0; row < Radix; row++) {
        int signs = table.quads[row][group];
        T sum = sums[signed_sum_index(signs)];
        if (group == 0) {
          y[row] = (signs & 1) != 0 ? -sum : sum;
        } else {
          y[row] = (signs & 1) != 0 ? y[row] - sum : y[row] + sum;
        }
      }
    }
    MK_UNROLL
    for (int row = 0; row < Radix; row++) x[row * Stride] = y[row];
  } else if constexpr (Radix > 1) {
    constexpr int middle = Radix / 2 * Stride;
    mix<Radix / 2, false, Stride>(x);
    mix<Radix / 2, false, Stride>(x + middle);
    MK_UNROLL
    for (int i = 0; i < middle; i += Stride) {
      T difference = x[i] - x[middle + i];
      x[i] = x[i] + x[middle + i];
      x[middle + i] = difference;
    }
  }
}

}  // namespace hadamard
}  // namespace mk
