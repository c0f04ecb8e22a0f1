// Transposes short rows into a buffer, so that each lane of a vector has a row.
#pragma once

#include "csrc/runtime/simd/runs.h"

namespace mk::MK_ISA {

// square[i] gets value `first + i` of each row. With AVX2, loads of halves do a third of the work.
template <typename Stored>
MK_INLINE void load_turned(const Stored* const* rows, int64_t first,
                           Vec<float> (&square)[lanes<float>]) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  if constexpr (std::is_same_v<Stored, float>) {
    MK_UNROLL
    for (int i = 0; i < 8; i++)
      square[i] =
          _mm256_loadu2_m128(rows[i % 4 + 4] + first + (i & 4), rows[i % 4] + first + (i & 4));
    return transpose_halves(square);
  }
#endif
  MK_UNROLL
  for (int i = 0; i < lanes<float>; i++) square[i] = load(rows[i] + first);
  transpose(square);
}

#if defined(__AVX512F__)
// The same for half a square: eight values of each row.
MK_INLINE void load_turned(const float* const* rows, int64_t first, Vec<float> (&values)[8]) {
  MK_UNROLL
  for (int i = 0; i < 8; i++)
    values[i] = _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu_ps(rows[2 * i] + first)),
                                   _mm256_loadu_ps(rows[2 * i + 1] + first), 1);
  deinterleave(values);
}
#endif

MK_INLINE bool is_tiny(int length, int64_t stride) {
  return stride >= length && stride > 1 && stride <= lanes<float> / 2;
}

// Transposes rows that start at most Padded values apart, several of which share a vector, and
// calls use(first row, vectors). Returns how many rows it did: the last are left if a load would
// reach past the `available` ones.
template <int Padded = 2, typename Stored, typename Use>
int turn_tiny_rows(const Stored* from, int length, int rows, int64_t available, Use use) {
  if constexpr (Padded >= lanes<float>) {
    return 0;
  } else {
    if (length > Padded) return turn_tiny_rows<2 * Padded>(from, length, rows, available, use);
    auto lane = lane_numbers<Vec<int32_t>>();
    Vec<int32_t> sources = lane / Padded * length + lane % Padded;
    int row = 0;
    for (; row < rows && row + 2 * lanes<float> <= available; row += lanes<float>) {
      Vec<float> vectors[Padded];
      MK_UNROLL
      for (int i = 0; i < Padded; i++) {
        const Stored* at = from + (row + i * lanes<float> / Padded) * length;
        __builtin_prefetch(at + 2048, 0, 2);
        vectors[i] = Padded == 2 ? load(at) : permute(load(at), sources);
      }
      deinterleave(vectors);
      use(row, vectors);
    }
    return row;
  }
}

// Value j of row i goes to to[j * pitch + i], in whole vectors. Rows start `across` apart.
template <typename Stored>
void turn_rows(const Stored* from, int64_t across, int count, int rows, int64_t available,
               int pitch, float* to) {
  using T = float;
  auto keep = [=]<int Count>(int row, const Vec<T>(&vectors)[Count]) {
    MK_UNROLL
    for (int i = 0; i < Count; i++) store(to + i * pitch + row, vectors[i]);
  };
  int row = is_tiny(count, across) ? turn_tiny_rows(from, across, rows, available, keep) : 0;
  for (; row < rows; row += lanes<T>) {
    for (int term = 0; term < count; term += lanes<T>) {
      int part = least(count - term, lanes<T>);
      Vec<T> square[lanes<T>];
      MK_UNROLL
      for (int i = 0; i < lanes<T>; i++) {
        const Stored* at = from + least(row + i, rows - 1) * across + term;
        __builtin_prefetch(at + rows * across, 0, 2);
        square[i] = load_some<T>(at, 1, part);
      }
      transpose(square);
      MK_UNROLL
      for (int i = 0; i < lanes<T>; i++) {
        if (i < part) store(to + (term + i) * pitch + row, square[i]);
      }
    }
  }
}

}  // namespace mk::MK_ISA
