// The CPU's access to quantized rows: decoding them, and their dot products with vectors.
#pragma once

#include "csrc/quantized/format.h"
#include "csrc/runtime/simd/vector.h"

namespace mk::MK_ISA {

// Pieces of rows lie too far apart for the processor to foresee them.
constexpr int rows_ahead = 16;

struct QuantizedRows {
  struct Part {
    const char* start;  // null for absent biases
    int64_t row_bytes, stride;
    Element element;

    const char* row(int64_t number) const { return start + number * row_bytes; }
  };

  quantized::Format format;
  int64_t length;  // of a row, in values
  Part words, scales, biases;

  const uint32_t* words_of(int64_t row) const {
    return reinterpret_cast<const uint32_t*>(words.row(row));
  }

  int64_t row_bytes() const { return length * format.bits / 8; }

  // For words that lie apart, or too near the row's end for a wide load: copies those that hold
  // these bytes of a row, and returns where the first byte then is.
  const char* copied(const uint32_t* row, int64_t start, int bytes, uint32_t* to) const {
    for (int64_t word = start / 4, end = least(start + bytes, row_bytes()); 4 * word < end; word++)
      to[word - start / 4] = row[word * words.stride];
    return reinterpret_cast<const char*>(to) + start % 4;
  }
};

// The scales and biases of `count` groups of a row, as floats. Small floats get no biases. Both
// arrays have room for a further vector.
void read_scales(const QuantizedRows& rows, int64_t row, int64_t first_group, int64_t count,
                 float* scales, float* biases);

// Decodes `count` values, from `first` on, of `row_count` rows, and puts them `pitch` apart. Both
// numbers are multiples of 16, and count is at most most_decoded.
constexpr int most_decoded = 512;
template <typename Out>
void decode_rows(const QuantizedRows& rows, int64_t first_row, int row_count, int64_t first,
                 int count, Out* to, int64_t pitch);

// A stretch of a row, from one multiple of 32 to another or to the row's end.
struct Stretch {
  int64_t start, end;
};

// Dot products take a vector in an order of their own, which fills this many floats.
constexpr int64_t arranged_size(int64_t length) {
  return (length + 512) / 4 * 5;
}
// Past its length, `x` must have 512 zeros. `is_half` says that it came from half precision.
void arrange_vector(quantized::Format format, bool is_half, const float* x, int64_t length,
                    float* arranged);

constexpr int64_t dot_scratch_size(int64_t length) {
  return 8 * (length / 16 + 64);
}
// sums[v * sum_pitch + r] += row r times vector v, over the stretches.
void add_dot_products(const QuantizedRows& rows, bool is_half, int64_t first_row, int row_count,
                      const Stretch* stretches, int64_t stretch_count, const float* arranged,
                      int vectors, float* sums, int64_t sum_pitch, float* scratch);

}  // namespace mk::MK_ISA
