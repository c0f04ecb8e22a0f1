// One simdgroup's share of S @ B on the matrix units, where S holds only +1 and -1 and B is
// float32 in threadgroup memory. The share is 16 RowTiles rows by 8 ColumnTiles columns.
//
// S comes as bits, set for -1, sixteen columns to a step. A step has 32 words for every four row
// tiles. Word 4 r + p covers row r and columns 2 p and 2 p + 1 of each 8 x 8 quarter; quarter q
// (lower half + 2 * right half) of tile t has them in bits 15 - s and 31 - s, with s = 4 t + q.
#pragma once

#include "metal/portable/fragment.h"
#include "metal/portable/threads.h"
#include "metal/portable/wide.h"

namespace mk {

#if defined(__METAL_VERSION__)

// Terms is unused: Metal multiplies float32 as it is.
template <int RowTiles, int ColumnTiles, int Terms>
struct SignProduct {
  simdgroup_float8x8 sums[2 * RowTiles][ColumnTiles];
  uint row;
  uint column;

  // Which of each 32 words this lane needs.
  MK_INLINE uint word() const thread { return 4 * row + column / 2; }

  MK_INLINE void start(uint lane) thread {
    row = fragment_row(lane);
    column = fragment_column(lane);
    MK_UNROLL
    for (int i = 0; i < 2 * RowTiles; i++) {
      MK_UNROLL
      for (int j = 0; j < ColumnTiles; j++) sums[i][j] = from_pair(0.0f, 0.0f);
    }
  }

  // Adds one step to the row tiles that have their bit in `tiles`. Rows of B from `rows` on count
  // as zero and are not read.
  MK_INLINE void add(const thread uint* words, const threadgroup float* b, int pitch, int rows,
                     uint tiles) thread {
    MK_UNROLL
    for (int right = 0; right < 2; right++) {
      simdgroup_float8x8 values[ColumnTiles];
      int k = 8 * right + int(row);
      MK_UNROLL
      for (int j = 0; j < ColumnTiles; j++) {
        float pair[2] = {0.0f, 0.0f};
        if (k < rows) read_wide<2>(b + k * pitch + 8 * j + column, pair);
        values[j] = from_pair(pair[0], pair[1]);
      }
      MK_UNROLL
      for (int i = 0; i < 2 * RowTiles; i++) {
        if ((tiles >> i / 2 & 1) == 0) continue;
        uint bits = words[i / 8] << (i / 2 % 4 * 4 + i % 2 + 2 * right);
        simdgroup_float8x8 signs = from_pair(unit(bits << 16), unit(bits));
        MK_UNROLL
        for (int j = 0; j < ColumnTiles; j++) {
          simdgroup_multiply_accumulate(sums[i][j], signs, values[j], sums[i][j]);
        }
      }
    }
  }

  // These sums become their sum with the other's, and those the difference.
  MK_INLINE void butterfly(thread SignProduct& other) thread {
    MK_UNROLL
    for (int i = 0; i < 2 * RowTiles * ColumnTiles; i++) {
      thread simdgroup_float8x8& a = sums[i / ColumnTiles][i % ColumnTiles];
      thread simdgroup_float8x8& b = other.sums[i / ColumnTiles][i % ColumnTiles];
      float x[2] = {a.thread_elements()[0], a.thread_elements()[1]};
      float y[2] = {b.thread_elements()[0], b.thread_elements()[1]};
      a = from_pair(x[0] + y[0], x[1] + y[1]);
      b = from_pair(x[0] - y[0], x[1] - y[1]);
    }
  }

  MK_INLINE void write(threadgroup float* to, int pitch, int rows) thread {
    MK_UNROLL
    for (int i = 0; i < 2 * RowTiles; i++) {
      int k = 8 * i + int(row);
      MK_UNROLL
      for (int j = 0; j < ColumnTiles; j++) {
        float pair[2] = {sums[i][j].thread_elements()[0], sums[i][j].thread_elements()[1]};
        if (k < rows) write_wide<2>(pair, to + k * pitch + 8 * j + column);
      }
    }
  }

  static MK_INLINE float unit(uint sign) {
    return as_type<float>((sign & 0x80000000u) | 0x3f800000u);
  }
};

#else

// Tensor cores take bfloat16, so each value of B is split into Terms of them: three hold all
// of a float32. A lane's ColumnTiles columns are neighbours, which makes its accesses wide.
template <int RowTiles, int ColumnTiles, int Terms>
struct SignProduct {
  float sums[RowTiles][ColumnTiles][4];
  int lane;

  MK_INLINE uint word() const { return lane; }

  MK_INLINE void start(uint lane_index) {
    lane = lane_index;
    MK_UNROLL
    for (int i = 0; i < RowTiles * ColumnTiles * 4; i++)
      sums[i / 4 / ColumnTiles][i / 4 % ColumnTiles][i % 4] = 0.0f;
  }

  // Adds one step to the row tiles that have their bit in `tiles`. Rows of B from `rows` on count
  // as zero and are not read.
  MK_INLINE void add(const uint* words, const float* b, int pitch, int rows, uint tiles) {
    uint terms[ColumnTiles][2][Terms];
    MK_UNROLL
    for (int right = 0; right < 2; right++) {
      float even[ColumnTiles] = {}, odd[ColumnTiles] = {};
      int k = 8 * right + lane % 4 * 2;
      if (rows >= 16 || k < rows) {
        read_wide<ColumnTiles>(b + k * pitch + lane / 4 * ColumnTiles, even);
        read_wide<ColumnTiles>(b + (k + 1) * pitch + lane / 4 * ColumnTiles, odd);
      }
      MK_UNROLL
      for (int j = 0; j < ColumnTiles; j++) split(even[j], odd[j], terms[j][right]);
    }
    MK_UNROLL
    for (int i = 0; i < RowTiles; i++) {
      if ((tiles >> i & 1) == 0) continue;
      uint signs[4];
      MK_UNROLL
      for (int q = 0; q < 4; q++) signs[q] = units(words[i / 4] << (i % 4 * 4 + q));
      MK_UNROLL
      for (int j = 0; j < ColumnTiles; j++) {
        // Tensor cores truncate their sums, which a float32 result would show over many steps.
        float step[4] = {};
        MK_UNROLL
        for (int t = Terms - 1; t >= 0; t--) {
          multiply_fragments(bfloat(), Terms == 3 ? step : sums[i][j], signs, terms[j][0][t],
                             terms[j][1][t]);
        }
        if constexpr (Terms == 3) {
          MK_UNROLL
          for (int e = 0; e < 4; e++) sums[i][j][e] += step[e];
        }
      }
    }
  }

  MK_INLINE void butterfly(SignProduct& other) {
    MK_UNROLL
    for (int i = 0; i < RowTiles * ColumnTiles * 4; i++) {
      float& a = sums[i / 4 / ColumnTiles][i / 4 % ColumnTiles][i % 4];
      float& b = other.sums[i / 4 / ColumnTiles][i / 4 % ColumnTiles][i % 4];
      float sum = a + b;
      b = a - b;
      a = sum;
    }
  }

  MK_INLINE void write(float* to, int pitch, int rows) {
    MK_UNROLL
    for (int i = 0; i < RowTiles; i++) {
      MK_UNROLL
      for (int e = 0; e < 4; e++) {
        float values[ColumnTiles];
        MK_UNROLL
        for (int j = 0; j < ColumnTiles; j++) values[j] = sums[i][j][e];
        int k = 16 * i + e / 2 * 8 + lane / 4;
        int column = (lane % 4 * 2 + e % 2) * ColumnTiles;
        if (k < rows) write_wide<ColumnTiles>(values, to + k * pitch + column);
      }
    }
  }

  // (signs & 0x80008000) | 0x3f803f80 in one instruction: two bfloat16 values of +1 or -1.
  static MK_INLINE uint units(uint signs) {
    uint pair;
    asm("lop3.b32 %0, %1, 0x80008000, 0x3f803f80, 0xea;" : "=r"(pair) : "r"(signs));
    return pair;
  }

  // Leading terms saturate, so that an infinity reaches the last term instead of becoming NaN.
  static MK_INLINE void split(float low, float high, uint* terms) {
    MK_UNROLL
    for (int t = 0; t < Terms - 1; t++) {
      asm("cvt.rn.satfinite.bf16x2.f32 %0, %1, %2;" : "=r"(terms[t]) : "f"(high), "f"(low));
      low -= __uint_as_float(terms[t] << 16);
      high -= __uint_as_float(terms[t] & 0xffff0000u);
    }
    terms[Terms - 1] = Terms == 1 ? __byte_perm(__float_as_uint(low), __float_as_uint(high), 0x7632)
                                  : pack_pair<bfloat>(low, high);
  }
};

#endif

}  // namespace mk
