// Decodes quantized rows in their own order, for the kernels that pack or reuse the values.
#include "csrc/quantized/lines.h"
#include "csrc/quantized/sixteen_codes.h"
#include "csrc/runtime/simd/runs.h"

namespace mk::MK_ISA {

using namespace quantized;

namespace {

// It may write a whole vector past the count.
MK_INLINE void read_floats(const QuantizedRows::Part& part, int64_t row, int64_t first,
                           int64_t count, float* to) {
  with_float_type<float>(
      part.element, [&]<typename Stored>(Stored*) __attribute__((always_inline)) {
        const int64_t stride = part.stride;
        auto* from = reinterpret_cast<const Stored*>(part.row(row)) + first * stride;
        for (int64_t i = 0; i < count; i += lanes<float>) {
          __builtin_prefetch(reinterpret_cast<const char*>(from + i) + rows_ahead * part.row_bytes);
          store(to + i, load_some<float>(from + i * stride, stride,
                                         least<int64_t>(count - i, lanes<float>)));
        }
      });
}

template <int Kind>
void read_byte_scales(const QuantizedRows& rows, int64_t row, int64_t first, int64_t count,
                      float* scales) {
  constexpr int width = lanes<float>;
  auto* of_matrix = reinterpret_cast<const float*>(rows.biases.start);
  float whole = of_matrix ? *of_matrix / nv_float_range : 1;
  int64_t stride = rows.scales.stride;
  auto* bytes = reinterpret_cast<const uint8_t*>(rows.scales.row(row)) + first * stride;
  for (int64_t i = 0; i < count; i += width) {
    Bytes16 some = {};
    if (stride == 1 && i + 16 <= rows.length / rows.format.group - first) {
      some = load_as<Bytes16>(bytes + i);
    } else {
      for (int j = 0; j < least<int64_t>(width, count - i); j++) some[j] = bytes[(i + j) * stride];
    }
    __builtin_prefetch(bytes + i + rows_ahead * rows.scales.row_bytes);
    Vec<uint32_t> codes = look_up(load_sixteens(&some, 0), lane_numbers<Vec<uint32_t>>()) & 0xff;
    store(scales + i, byte_scale<Kind, Vec<float>, VectorMath>(codes) * whole);
  }
}

// FloatBits is 0 for affine codes.
template <int FloatBits, typename Out>
void decode_as(const QuantizedRows& rows, int64_t first_row, int row_count, int64_t first,
               int count, Out* to, int64_t pitch) {
  constexpr int width = lanes<float>;
  const uint32_t bits = rows.format.bits;
  const int group_shift = __builtin_ctz(rows.format.group);
  const SixteenCodes sixteen(bits);
  int64_t first_group = first >> group_shift;
  int groups = ((first + count - 1) >> group_shift) - first_group + 1;
  float scales[most_decoded / 16 + width], biases[most_decoded / 16 + width];
  uint32_t copy[most_decoded / 4 + 6];
  for (int64_t row = first_row; row < first_row + row_count; row++, to += pitch) {
    read_scales(rows, row, first_group, groups, scales, biases);
    int64_t start = first * bits / 8, end = start + count * bits / 8;
    const char* from = rows.words.row(row) + start;
    for (int64_t byte = 0; byte < end - start + 63; byte += 64)
      __builtin_prefetch(from + byte + rows_ahead * rows.words.row_bytes, 0, 2);
    if (rows.words.stride != 1 || end - 2 * bits + 16 > rows.row_bytes())
      from = rows.copied(rows.words_of(row), start, end - start, copy);
    for (int at = 0; at < count; at += 16, from += 2 * bits) {
      int group = ((first + at) >> group_shift) - first_group;
      MK_UNROLL
      for (int i = 0; i < sixteen.parts; i++) {
        if constexpr (FloatBits > 0) {
          store(to + at + i * width,
                small_float<FloatBits, Vec<float>, VectorMath>(sixteen.codes(from, i)) *
                    scales[group]);
        } else {
          store(to + at + i * width, sixteen.affine(from, i, scales[group], biases[group]));
        }
      }
    }
  }
}

}  // namespace

void read_scales(const QuantizedRows& rows, int64_t row, int64_t first_group, int64_t count,
                 float* scales, float* biases) {
  if (rows.format.coding == mx_float)
    return read_byte_scales<mx_float>(rows, row, first_group, count, scales);
  if (rows.format.coding == nv_float)
    return read_byte_scales<nv_float>(rows, row, first_group, count, scales);
  read_floats(rows.scales, row, first_group, count, scales);
  read_floats(rows.biases, row, first_group, count, biases);
}

template <typename Out>
void decode_rows(const QuantizedRows& rows, int64_t first_row, int row_count, int64_t first,
                 int count, Out* to, int64_t pitch) {
  auto* decode = rows.format.coding == affine ? decode_as<0, Out>
                 : rows.format.bits == 4      ? decode_as<4, Out>
                                              : decode_as<8, Out>;
  decode(rows, first_row, row_count, first, count, to, pitch);
}

template void decode_rows(const QuantizedRows&, int64_t, int, int64_t, int, float*, int64_t);
#if defined(__AVX512BF16__)
template void decode_rows(const QuantizedRows&, int64_t, int, int64_t, int, Bfloat*, int64_t);
#endif

}  // namespace mk::MK_ISA
