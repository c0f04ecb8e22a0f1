// Dot products of quantized rows with a few vectors.
//
// A block is one word's worth of codes for each lane. A code is masked where it lies, and the
// vector is arranged to match: in the codes' order, and divided by their powers of two. Scales and
// biases apply once to a lane's sum. So a code takes a mask, a conversion and a multiply-add.
#include "csrc/quantized/bytes.h"
#include "csrc/quantized/lines.h"
#include "csrc/runtime/simd/math.h"
#include "csrc/runtime/simd/runs.h"

namespace mk::MK_ISA {

using namespace quantized;

namespace {

constexpr int width = lanes<float>;

template <int Bits, bool SmallFloats>
struct Block {
  static constexpr int lane_values = Bits <= 2 ? 32 / Bits : Bits <= 4 ? 8 : 4;
  static constexpr int lane_bits = lane_values * Bits, values = width * lane_values;
  // In the arranged vector, the sum of each lane's values follows them.
  static constexpr int pitch = values + width;
  // A 4-bit float is looked up as the byte 2 * value + 12, and is then an affine code.
  static constexpr bool is_looked_up = SmallFloats && Bits == 4;
  static constexpr bool has_bias = !SmallFloats || is_looked_up;

  // Where code i lies in its half of the word. Whole words would take very small factors.
  static constexpr int place(int i) {
    return is_looked_up ? i / 2 % 2 * 8 : SmallFloats ? 0 : i * Bits % 16;
  }

  static void arrange(const float* x, int64_t length, float* to) {
    for (const float* end = x + length; x < end; x += values, to += pitch) {
      Vec<float> parts[lane_values], sum = {};
      for (int i = 0; i < lane_values; i++) parts[i] = load(x + i * width);
      deinterleave(parts);
      for (int i = 0; i < lane_values; i++) {
        store(to + i * width, parts[i] * (1.0f / (1 << place(i))));
        sum += parts[i];
      }
      store(to + values, sum);
    }
  }

  // The lanes' words, from a vector of the row's words that starts `skipped` bits before them.
  static MK_INLINE Vec<uint32_t> spread(Vec<float> words, int skipped) {
    if constexpr (lane_bits == 32) return Vec<uint32_t>(words);
    Vec<int32_t> bit = lane_numbers<Vec<int32_t>>() * lane_bits + skipped;
    auto shift = Vec<uint32_t>(bit & 31);
    return Vec<uint32_t>(permute(words, bit >> 5)) >> shift |
           Vec<uint32_t>(permute(words, (bit >> 5) + 1)) << 1 << (31 - shift);
  }

  static MK_INLINE Vec<float> code(Vec<uint32_t> word, int i) {
    if constexpr (is_looked_up) {
      constexpr Bytes16 table = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};
      Vec<uint32_t> bytes = look_up(table, word >> i % 2 * 4 & 0x0f0f0f0f);
      return VectorMath::signed_value(bytes >> i / 4 * 16 & 0xff << place(i));
    } else if constexpr (SmallFloats) {
      return small_float<Bits, Vec<float>, VectorMath>(word >> i * Bits);
    } else {
      Vec<uint32_t> half = word >> (i * Bits & 16);
      return VectorMath::signed_value(half & ((1 << Bits) - 1) << place(i));
    }
  }
};

struct Job {
  const QuantizedRows& rows;
  const Stretch *stretches, *end;
  int64_t scale_pitch, x_pitch, sum_pitch;
};

// Each row has its scales and then its biases in `scales`.
template <typename B, int Rows, int Vectors>
void add_tile(const Job& job, const uint32_t* const* words, const float* scales, const float* x,
              float* sums, int row_count, int64_t prefetched) {
  const int group_shift = __builtin_ctz(job.rows.format.group);
  const int64_t scale_pitch = job.scale_pitch, x_pitch = job.x_pitch,
                stride = job.rows.words.stride;
  const int64_t row_words = job.rows.length * job.rows.format.bits / 32;
  const Vec<int32_t> offsets = lane_numbers<Vec<int32_t>>() * B::lane_values;
  const Vec<int32_t> groups = offsets >> group_shift;
  Vec<float> totals[Rows * Vectors] = {};

  // An edge is a block that a stretch or the row covers only in part.
  auto add_block = [&](int64_t block, auto is_edge, auto in_one_group,
                       Vec<int32_t> kept) __attribute__((always_inline)) {
    int64_t bit = block * width * B::lane_bits, word = bit >> 5;
    Vec<uint32_t> codes[Rows];
    MK_UNROLL
    for (int r = 0; r < Rows; r++) {
      auto* from = reinterpret_cast<const float*>(words[r]) + word * (is_edge ? stride : 1);
      __builtin_prefetch(reinterpret_cast<const char*>(from) + prefetched, 0, 2);
      codes[r] = B::spread(
          is_edge ? load_some<float>(from, stride, least<int64_t>(width, row_words - word))
                  : load(from),
          width * B::lane_bits % 32 ? bit & 31 : 0);
    }
    const float* values = x + block * B::pitch;
    Vec<float> parts[Rows * Vectors];
    MK_UNROLL
    for (int i = 0; i < B::lane_values; i++) {
      MK_UNROLL
      for (int j = 0; j < Rows * Vectors; j++) {
        Vec<float> code = B::code(codes[j / Vectors], i);
        Vec<float> factor = load(values + j % Vectors * x_pitch + i * width);
        parts[j] = i == 0 ? code * factor : multiply_add(code, factor, parts[j]);
        compute_here(parts[j]);
      }
    }
    MK_UNROLL
    for (int j = 0; j < Rows * Vectors; j++) {
      const float* own =
          scales + j / Vectors * 2 * scale_pitch + (block * B::values >> group_shift);
      auto by_lane = [&](const float* from) __attribute__((always_inline)) {
        return in_one_group ? splat(*from) : permute(load(from), groups);
      };
      Vec<float> total, sum = load(values + j % Vectors * x_pitch + B::values);
      if constexpr (B::is_looked_up) {
        total = multiply_add(multiply_add(sum, splat(-12.0f), parts[j]), by_lane(own), totals[j]);
      } else {
        total = multiply_add(parts[j], by_lane(own), totals[j]);
        if (B::has_bias) total = multiply_add(sum, by_lane(own + scale_pitch), total);
      }
      totals[j] = is_edge ? (kept ? total : totals[j]) : total;
    }
  };
  // Past this block, a whole vector of words would reach out of the row.
  int64_t loadable =
      stride == 1 && row_words >= width ? (row_words - width) * 32 / (width * B::lane_bits) + 1 : 0;
  for (const Stretch* stretch = job.stretches; stretch < job.end; stretch++) {
    int64_t inner_end = least(stretch->end / B::values, loadable);
    for (int64_t block = stretch->start / B::values; block * B::values < stretch->end;) {
      if (block * B::values < stretch->start || block >= inner_end) {
        Vec<int32_t> at = offsets + int32_t(block * B::values);
        add_block(block++, std::true_type(), std::false_type(),
                  (at >= int32_t(stretch->start)) & (at < int32_t(stretch->end)));
      } else if (B::values <= 128 && B::values <= job.rows.format.group) {
        while (block < inner_end) add_block(block++, std::false_type(), std::true_type(), offsets);
      } else {
        while (block < inner_end) add_block(block++, std::false_type(), std::false_type(), offsets);
      }
    }
  }
  MK_UNROLL
  for (int j = 0; j < Rows * Vectors; j++) {
    if (j / Vectors < row_count)
      sums[j % Vectors * job.sum_pitch + j / Vectors] +=
          sum_lanes(totals[j]) * (B::is_looked_up ? 0.5f : 1);
  }
}

template <typename Body>
MK_INLINE void with_block(Format format, Body body) {
  if (format.coding != affine)
    return format.bits == 4 ? body(Block<4, true>()) : body(Block<8, true>());
  switch (format.bits) {
    case 1:
      return body(Block<1, false>());
    case 2:
      return body(Block<2, false>());
    case 3:
      return body(Block<3, false>());
    case 4:
      return body(Block<4, false>());
    case 5:
      return body(Block<5, false>());
    case 6:
      return body(Block<6, false>());
    default:
      return body(Block<8, false>());
  }
}

}  // namespace

void arrange_vector(Format format, const float* x, int64_t length, float* arranged) {
  with_block(format, [&](auto block) { block.arrange(x, length, arranged); });
}

void add_dot_products(const QuantizedRows& rows, int64_t first_row, int row_count,
                      const Stretch* stretches, int64_t stretch_count, const float* arranged,
                      int vectors, float* sums, int64_t sum_pitch, float* scratch) {
  constexpr int together = 4;
  Job job = {rows,
             stretches,
             stretches + stretch_count,
             dot_scratch_size(rows.length) / (2 * together),
             arranged_size(rows.length),
             sum_pitch};
  decltype(&add_tile<Block<4, false>, 1, 1>) for_one_vector, for_one_row;
  with_block(rows.format, [&]<typename B>(B) {
    for_one_vector = add_tile<B, together, 1>, for_one_row = add_tile<B, 1, together>;
  });
  int64_t prefetched = together * rows.words.row_bytes;
  for (int row = 0; row < row_count; row += together) {
    int count = least(together, row_count - row), v = 0;
    const uint32_t* words[together];
    for (int r = 0; r < together; r++) {
      int64_t number = first_row + row + least(r, count - 1);
      float* scales = scratch + 2 * r * job.scale_pitch;
      words[r] = rows.words_of(number);
      read_scales(rows, number, 0, rows.length / rows.format.group, scales,
                  scales + job.scale_pitch);
    }
    for (; v + together <= vectors; v += together) {
      for (int r = 0; r < count; r++) {
        for_one_row(job, words + r, scratch + 2 * r * job.scale_pitch, arranged + v * job.x_pitch,
                    sums + v * sum_pitch + row + r, 1, prefetched);
      }
    }
    for (; v < vectors; v++) {
      for_one_vector(job, words, scratch, arranged + v * job.x_pitch, sums + v * sum_pitch + row,
                     count, prefetched);
    }
  }
}

}  // namespace mk::MK_ISA
