// Half precision times affine codes, as 16-bit integers, which AVX2 multiplies 1.6 times as fast as
// floats. A run is at most one group. Its codes are exact, and a row's values share an exponent.
//
// Two more words follow a run's pairs. For a row they are its unit and its sum, and for a column
// its scale and its bias.
#pragma once

#include "csrc/matmul/gemm/strip.h"
#include "csrc/runtime/simd/math.h"
#include "csrc/runtime/simd/narrow.h"

namespace mk::MK_ISA {

constexpr int factor_words = 2, longest_group = 128;

// From one vector of a panel's lines, as floats.
MK_INLINE void pack_pairs(const float* values, int depth, Vec<float> times, Vec<float> first,
                          Vec<float> second, float* to) {
  for (int k = 0; k < depth; k += 2, values += 2 * panel_lines, to += panel_lines)
    store(to,
          Vec<float>(round_to_halves(load(values) * times, load(values + panel_lines) * times)));
  store(to, first);
  store(to + panel_lines, second);
}

template <typename Stored>
void pack_integer_rows(const Stored* from, int64_t row_stride, int64_t stride, int rows, int depth,
                       float* to) {
  alignas(64) float values[longest_group * panel_lines];
  for (int row = 0; row < rows; row += panel_lines, to += a_panel_size) {
    pack(from + row * row_stride, row_stride, stride, least(panel_lines, rows - row), depth, values,
         0);
    for (int line = 0; line < panel_lines; line += lanes<float>) {
      Vec<uint32_t> largest = splat(15u << 23);
      Vec<float> sum = {};
      for (const float* at = values + line; at < values + depth * panel_lines;
           at += 2 * panel_lines) {
        Vec<uint32_t> a = Vec<uint32_t>(load(at)) & 0x7f800000,
                      b = Vec<uint32_t>(load(at + panel_lines)) & 0x7f800000;
        a = a > b ? a : b, largest = a > largest ? a : largest;
        sum += load(at) + load(at + panel_lines);
      }
      // An infinity or a NaN reaches the result through the sum.
      pack_pairs(values + line, depth, Vec<float>((268u << 23) - largest),
                 Vec<float>(largest - (14 << 23)), sum, to + line);
    }
  }
}

inline void pack_integer_columns(const QuantizedRows& stored, int64_t first_line, int count,
                                 int64_t first_k, int depth, float* to, int64_t panel_size) {
  static constexpr float one = 1, zero = 0;
  QuantizedRows codes = stored;
  codes.scales = {reinterpret_cast<const char*>(&one), 0, 0, Element::f32};
  codes.biases = {reinterpret_cast<const char*>(&zero), 0, 0, Element::f32};
  alignas(64) float values[longest_group * panel_lines], scales[2 * panel_lines] = {},
                                                                    biases[2 * panel_lines] = {};
  for (int done = 0; done < count; done += panel_lines, to += panel_size) {
    int some = least(panel_lines, count - done);
    pack_quantized<1>(codes, true, first_line + done, some, first_k, depth, values, 0);
    for (int line = 0; line < some; line++)
      read_scales(stored, first_line + done + line, first_k / stored.format.group, 1, scales + line,
                  biases + line);
    for (int line = 0; line < panel_lines; line += lanes<float>)
      pack_pairs(values + line, depth, splat(1.0f), load(scales + line), load(biases + line),
                 to + line);
  }
}

struct IntegerBlock {
  static constexpr int across = panel_lines / lanes<float>;

  template <int Down>
  static MK_INLINE void multiply(const StripRows<float>& strip) {
    for (const Segment<float>* segment = strip.segments; segment < strip.end; segment++) {
      Vec<int32_t> sums[Down][across] = {};
      const float *a = strip.left(*segment), *b = segment->b;
      strip.prefetch<1>(*segment);
      for (const float* end = b + (segment->words - factor_words) * panel_lines; b < end;
           a += panel_lines, b += panel_lines) {
        MK_UNROLL
        for (int i = 0; i < Down * across; i++) {
          Vec<int32_t>& sum = sums[i / across][i % across];
          sum = add_pair_products(sum, splat(load_as<uint32_t>(a + i / across)),
                                  load_as<Vec<uint32_t>>(b + i % across * lanes<float>));
          compute_here(sum);
        }
      }
      MK_UNROLL
      for (int i = 0; i < Down * across; i++) {
        const float *of_row = a + i / across, *of_columns = b + i % across * lanes<float>;
        float* total = strip.total(i / across, i % across);
        Vec<float> product = __builtin_convertvector(sums[i / across][i % across], Vec<float>);
        Vec<float> biased =
            multiply_add(splat(of_row[panel_lines]), load(of_columns + panel_lines), load(total));
        store(total, multiply_add(product * of_row[0], load(of_columns), biased));
      }
    }
  }
};

}  // namespace mk::MK_ISA
