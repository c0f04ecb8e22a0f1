// Dot products of quantized rows with a few vectors, four rows at a time.
#include "csrc/quantized/block.h"
#include "csrc/quantized/lines.h"
#include "csrc/runtime/simd/runs.h"

namespace mk::MK_ISA {

using namespace quantized;

namespace {

constexpr int width = lanes<float>, together = 4;

struct Tile {
  const QuantizedRows& rows;
  const Stretch *stretches, *end;
  const uint32_t* words[together];
  const float *scales, *biases;
  int64_t scale_pitch, prefetched_bytes;
};

template <typename Block>
void multiply_tile(const Tile& tile, const float* x, float* results) {
  const int group_shift = __builtin_ctz(tile.rows.format.group);
  const int64_t pitch = tile.scale_pitch;
  // The blocks that can be loaded where they lie.
  const int64_t loadable =
      tile.rows.words.stride == 1
          ? (tile.rows.row_bytes() - Block::reach + Block::bytes) / Block::bytes
          : 0;
  const Vec<int32_t> offsets = lane_numbers<Vec<int32_t>>() * Block::lane_values;
  const Vec<int32_t> groups = offsets >> group_shift;
  Vec<float> totals[together] = {};

  // An edge is a block that a stretch or the row covers only in part.
  auto add_block = [&](uint64_t block, auto is_edge, auto in_one_group,
                       Vec<int32_t> kept) __attribute__((always_inline)) {
    const float* values = x + block * Block::pitch;
    MK_UNROLL
    for (int r = 0; r < together; r++) {
      const char* from = reinterpret_cast<const char*>(tile.words[r]) + block * Block::bytes;
      __builtin_prefetch(from + tile.prefetched_bytes, 0, 2);
      uint32_t copy[2 * width + 4];
      if (is_edge && int64_t(block) >= loadable)
        from = tile.rows.copied(tile.words[r], block * Block::bytes, Block::bytes, copy);
      Vec<uint32_t> codes = Block::load_words(from);
      typename Block::Sum sum = {};
      MK_UNROLL
      for (int i = 0; i < Block::steps; i++) sum = Block::add_step(sum, codes, values, i);
      int64_t group = r * pitch + (block * Block::values >> group_shift);
      auto by_lane = [&](const float* at) __attribute__((always_inline)) {
        return in_one_group ? splat(*at) : permute(load(at), groups);
      };
      Vec<float> total = Block::add_scaled(totals[r], sum, values, by_lane(tile.scales + group),
                                           by_lane(tile.biases + group));
      totals[r] = is_edge ? (kept ? total : totals[r]) : total;
    }
  };
  for (const Stretch* stretch = tile.stretches; stretch < tile.end; stretch++) {
    int64_t inner_end = least(stretch->end / Block::values, loadable);
    for (int64_t block = stretch->start / Block::values; block * Block::values < stretch->end;) {
      if (block * Block::values < stretch->start || block >= inner_end) {
        Vec<int32_t> at = offsets + int32_t(block * Block::values);
        add_block(block++, std::true_type(), std::false_type(),
                  (at >= int32_t(stretch->start)) & (at < int32_t(stretch->end)));
      } else if (Block::has_bias && Block::values <= 128 &&
                 Block::values <= tile.rows.format.group) {
        while (block < inner_end) add_block(block++, std::false_type(), std::true_type(), offsets);
      } else {
        while (block < inner_end) add_block(block++, std::false_type(), std::false_type(), offsets);
      }
    }
  }
  for (int r = 0; r < together; r++)
    results[r] = sum_lanes(totals[r]) * (Block::is_looked_up ? 0.5f : 1);
}

template <int Bits = 8, typename Body>
MK_INLINE void with_block(Format format, bool is_half, Body body) {
  if constexpr (Bits == 8) {
    if (format.coding != affine && format.bits == 8) return body(CodeBlock<8, true, false>());
    if (format.coding != affine)
      return is_half ? body(CodeBlock<4, true, true>()) : body(CodeBlock<4, true, false>());
  }
  if constexpr (Bits > 1) {
    if (format.bits < Bits) return with_block<Bits == 8 ? 6 : Bits - 1>(format, is_half, body);
  }
  is_half ? body(CodeBlock<Bits, false, true>()) : body(CodeBlock<Bits, false, false>());
}

}  // namespace

void arrange_vector(Format format, bool is_half, const float* x, int64_t length, float* arranged) {
  with_block(format, is_half, [&](auto block) { block.arrange(x, length, arranged); });
}

void add_dot_products(const QuantizedRows& rows, bool is_half, int64_t first_row, int row_count,
                      const Stretch* stretches, int64_t stretch_count, const float* arranged,
                      int vectors, float* sums, int64_t sum_pitch, float* scratch) {
  void (*multiply)(const Tile&, const float*, float*);
  with_block(rows.format, is_half, [&]<typename Block>(Block) { multiply = multiply_tile<Block>; });
  int64_t groups = rows.length / rows.format.group;
  float* biases = scratch + dot_scratch_size(rows.length) / 2;
  Tile tile = {rows,
               stretches,
               stretches + stretch_count,
               {},
               scratch,
               biases,
               groups,
               (stretch_count > 1 ? rows_ahead : together) * rows.words.row_bytes};
  // Short rows have less than a vector of scales each, so a tile's are read as one run if they can
  // be.
  auto is_dense = [&](const QuantizedRows::Part& part) {
    return part.stride == 1 && part.row_bytes == groups * info(part.element).bytes;
  };
  bool in_one_run = rows.format.coding == affine && is_dense(rows.scales) && is_dense(rows.biases);
  for (int row = 0; row < row_count; row += together) {
    int count = least(together, row_count - row);
    for (int r = 0; r < together; r++) {
      int64_t number = first_row + row + least(r, count - 1);
      tile.words[r] = rows.words_of(number);
      if (r == 0 || !in_one_run)
        read_scales(rows, number, 0, in_one_run ? count * groups : groups, scratch + r * groups,
                    biases + r * groups);
    }
    for (int v = 0; v < vectors; v++) {
      float results[together];
      multiply(tile, arranged + v * arranged_size(rows.length), results);
      for (int r = 0; r < count; r++) sums[v * sum_pitch + row + r] += results[r];
    }
  }
}

}  // namespace mk::MK_ISA
