// The two products of a few rows with a cell of the cache, which is read where it lies. With Values
// of 2, both operands are in bfloat16.
#pragma once

#include "csrc/attention/cpu_kernel.h"
#include "csrc/attention/cpu_product.h"

namespace mk::MK_ISA {

// Each two rows as one of pairs. An odd last row is paired with itself.
template <typename Rows>
struct Interleaved {
  Rows rows;
  int last;

  MK_INLINE Vec<float> at(int64_t row, int64_t i) const {
    constexpr int64_t both = 2 * lanes<float>;
    auto first = load_as<Vec<uint16_t>>(rows.address(2 * row, i & -both));
    auto second =
        load_as<Vec<uint16_t>>(rows.address(least<int64_t>(2 * row + 1, last), i & -both));
    return Vec<float>(i & lanes<float> ? interleave<1>(first, second)
                                       : interleave<0>(first, second));
  }
};

// Rows that prefetch the same place `ahead`, so that memory is busy while they are multiplied.
template <typename Stored>
struct StreamedRows {
  const Stored* start;
  int64_t pitch, ahead;

  MK_INLINE const Stored* address(int64_t row, int64_t i) const {
    __builtin_prefetch(start + row * pitch + i + ahead, 0, 2);
    return start + row * pitch + i;
  }
  MK_INLINE Vec<float> at(int64_t row, int64_t i) const { return load(address(row, i)); }
};

// The keys or the values.
template <typename Stored, int Values>
struct FewRows {
  StreamedRows<Stored> cached;
  int count, size;

  // scores[row][key]. The queries lie size floats apart.
  void score(const float* queries, int rows, float* scores) const {
    for (int row = 0; row < rows;
         row += 4, queries += 4 * size, scores += 4 * attention::tile_pitch) {
      int left = rows - row;
      left >= 4   ? score_some<4>(queries, scores)
      : left == 3 ? score_some<3>(queries, scores)
      : left == 2 ? score_some<2>(queries, scores)
                  : score_some<1>(queries, scores);
    }
  }

  void add_weighted(const float* weights, int rows, float* sums, int pitch) const {
    auto run = [&]<typename Right>(Right right) {
      SmallProduct<Right, Values>{
          weights, attention::tile_pitch,         1, right, sums, pitch, rows,
          size,    (count + Values - 1) / Values, 1, true}
          .run();
    };
    if constexpr (Values == 2) {
      run(Interleaved<StreamedRows<Stored>>{cached, count - 1});
    } else {
      run(cached);
    }
  }

  template <int Down>
  __attribute__((noinline)) void score_some(const float* queries, float* __restrict scores) const {
    constexpr int together = vector_registers / 8, all = 4 * together;
    for (int key = 0; key < count; key += together) {
      int numbers[together];
      MK_UNROLL
      for (int j = 0; j < together; j++) numbers[j] = least(key + j, count - 1);
      Vec<float> sums[all] = {};
      for (int i = 0; i < size; i += Values * lanes<float>) {
        MK_UNROLL
        for (int j = 0; j < together; j++) {
          const Stored* from = cached.address(numbers[j], i);
          Vec<float> words = Values == 2 ? load_as<Vec<float>>(from) : load(from);
          MK_UNROLL
          for (int r = 0; r < Down; r++) {
            Vec<float>& sum = sums[r * together + j];
            sum = multiply_words<Values>(load(queries + r * size + i / Values), words, sum);
          }
        }
      }
      float totals[all];
      MK_UNROLL
      for (int i = 0; i < Down * together; i += lanes<float>)
        store(totals + i, sum_each(reinterpret_cast<Vec<float>(&)[lanes<float>]>(sums[i])));
      MK_UNROLL
      for (int r = 0; r < Down; r++)
        memcpy(scores + r * attention::tile_pitch + key, totals + r * together,
               together * sizeof(float));
    }
  }
};

}  // namespace mk::MK_ISA
