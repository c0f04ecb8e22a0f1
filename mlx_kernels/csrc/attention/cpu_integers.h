// The two products of a few rows with a packed cell, on codes that are never decoded. The rows'
// values become 16-bit integers with one unit for each group, as in the packed GEMV. Each lane
// multiplies two of them by the codes in the two halves of its word.
#pragma once

#include "csrc/attention/cpu_cache.h"
#include "csrc/runtime/simd/turn.h"

namespace mk::MK_ISA {

// A vector takes this many words from each of one or two keys. They must lie within one group.
constexpr int run_words = lanes<float> < 8 ? lanes<float> : 8,
              runs_per_vector = lanes<float> / run_words;

inline bool suits_integers(const CpuAttention& job, quantized::Format format) {
  return job.elements[role_q] != Element::f32 && (format.bits == 4 || format.bits == 8) &&
         format.group * format.bits / 32 % run_words == 0;
}

// Keys are taken two vectors at a time. Those past a cell's end have weights of 0.
constexpr int padded_keys(int count) {
  return (count + 2 * lanes<float> - 1) & -2 * lanes<float>;
}

// What makes the largest of some values the largest 16-bit integer.
inline float integer_unit(const float* values, int count) {
  Vec<float> largest = splat(0x1p-100f);
  for (int i = 0; i < count; i += lanes<float>) {
    Vec<float> size = VectorMath::magnitude(load(values + i));
    largest = size > largest ? size : largest;
  }
  return largest_lane(largest)[0] * (1.0f / 32766);
}

// Rewrites a query in place. Each group's first half gets its pairs, in the order of the codes, and
// is followed by its unit and its sum.
inline void pair_query(float* query, int size, quantized::Format format) {
  int half = 16 / format.bits;
  for (float* values = query; values < query + size; values += format.group) {
    float unit = integer_unit(values, format.group), sum = 0, low[64], high[64];
    for (int i = 0; i < format.group / 2; i++) {
      low[i] = values[i + i / half * half], high[i] = values[i + i / half * half + half];
      sum += low[i] + high[i];
    }
    for (int i = 0; i < format.group / 2; i += lanes<float>)
      store(values + i, Vec<float>(round_to_halves(load(low + i) / unit, load(high + i) / unit)));
    values[format.group / 2] = unit, values[format.group / 2 + 1] = sum;
  }
}

// IntegerCell's sums have the same code of a run's words side by side. This puts them in order.
inline void reorder_sums(float* sums, int size, int bits) {
  int per_word = 32 / bits;
  for (float* block = sums; block < sums + size; block += per_word * run_words) {
    float copy[8 * run_words];
    memcpy(copy, block, per_word * run_words * sizeof(float));
    for (int i = 0; i < per_word * run_words; i++)
      block[i] = copy[i % per_word * run_words + i / per_word];
  }
}

template <int Bits>
class IntegerCell {
 public:
  IntegerCell(const CachedCell& cell, Role role)
      : cell_(cell),
        role_(role),
        size_(cell.size(role)),
        group_(cell.format(role).group),
        span_(padded_keys(cell.count)),
        words_(cell.words(role, span_, copy_)) {
    cell.read_factors(role, all_scales_, all_biases_);
    for (int i = cell.count * cell.groups(role); i < (span_ + 1) * cell.groups(role); i++)
      all_scales_[i] = all_biases_[i] = 0;
  }

  // scores[row][key], from paired queries that lie `size` floats apart.
  void score(const float* queries, int rows, float* scores) {
    for (int first = 0; first < size_; first += group_) {
      read_factors(first);
      in_fours(rows, [&](int row, auto count) {
        score_group<count>(queries + row * size_, first, scores + row * tile_pitch);
      });
    }
  }

  void add_weighted(const float* weights, int rows, float* sums, int pitch) {
    for (int first = 0; first < size_; first += group_) {
      read_factors(first);
      in_fours(rows, [&](int row, auto count) {
        Weights paired[count];
        for (int r = 0; r < count; r++) pair_weights(weights + (row + r) * tile_pitch, paired[r]);
        for (int value = first; value < first + group_; value += run_values)
          add_words<count>(paired, value, sums + row * pitch + value, pitch);
      });
    }
  }

 private:
  static constexpr int width = lanes<float>, per_half = 16 / Bits;
  static constexpr int run_values = 2 * per_half * run_words;

  // Times their keys' scales. Each is paired with the one a vector further on.
  struct Weights {
    uint32_t pairs[tile_rows / 2];
    float unit, offset;
  };

  template <typename Body>
  static MK_INLINE void in_fours(int rows, Body body) {
    int row = 0;
    for (; row + 4 <= rows; row += 4) body(row, std::integral_constant<int, 4>());
    if (rows - row == 3) body(row, std::integral_constant<int, 3>());
    if (rows - row == 2) body(row, std::integral_constant<int, 2>());
    if (rows - row == 1) body(row, std::integral_constant<int, 1>());
  }

  // Code `number` of each half of the words.
  static MK_INLINE Vec<uint32_t> code_pairs(Vec<uint32_t> words, int number) {
    Vec<uint16_t> halves = Vec<uint16_t>(words) >> number * Bits;
    return Vec<uint32_t>(number + 1 < per_half ? halves & uint16_t((1 << Bits) - 1) : halves);
  }

  void read_factors(int first_value) {
    // One more lets all the others go by whole vectors.
    int group = first_value / group_, count = span_ + 1;
    read_run(all_scales_ + group, cell_.groups(role_), count, scales_);
    read_run(all_biases_ + group, cell_.groups(role_), count, biases_);
  }

  // The next cell's are fetched meanwhile.
  MK_INLINE const uint32_t* words_of(int key, int value) const {
    const uint32_t* words = words_.start + key * words_.pitch + unsigned(value) / (2 * per_half);
    __builtin_prefetch(words + tile_rows * words_.pitch, 0, 2);
    return words;
  }

  // The run of a key. If the vector has room, the next key's words alternate with its own.
  MK_INLINE Vec<uint32_t> runs_of(int key, int value) const {
    using Run = VectorType<uint32_t, 4 * run_words>::type;
    auto first = load_as<Run>(words_of(key, value));
#if defined(__AVX512F__)
    auto second = load_as<Run>(words_of(key + 1, value));
    return interleave<0>(Vec<uint32_t>(_mm512_castsi256_si512(__m256i(first))),
                         Vec<uint32_t>(_mm512_castsi256_si512(__m256i(second))));
#else
    return first;
#endif
  }

  // Each lane takes a key.
  template <int Rows>
  __attribute__((noinline)) void score_group(const float* queries, int first, float* scores) const {
    // With registers to spare, two sums for a row hide the multiplier's latency.
    constexpr int chains = vector_registers / 16;
    for (int key = 0; key < cell_.count; key += width) {
      Vec<int32_t> sums[Rows][chains] = {};
      for (int done = 0; done < group_; done += run_values) {
        const float* keys[width];
        MK_UNROLL
        for (int l = 0; l < width; l++)
          keys[l] = reinterpret_cast<const float*>(words_of(key + l, first + done));
        Vec<float> words[run_words];
        load_turned(keys, 0, words);
        MK_UNROLL
        for (int i = 0; i < run_words * per_half; i++) {
          Vec<uint32_t> codes = code_pairs(Vec<uint32_t>(words[i / per_half]), i % per_half);
          MK_UNROLL
          for (int r = 0; r < Rows; r++) {
            Vec<int32_t>& sum = sums[r][i % chains];
            sum = add_pair_products(
                sum, codes, splat(load_as<uint32_t>(queries + r * size_ + first + done / 2 + i)));
            compute_here(sum);
          }
        }
      }
      MK_UNROLL
      for (int r = 0; r < Rows; r++) {
        if (chains == 2) sums[r][0] += sums[r][chains - 1];
        const float* factors = queries + r * size_ + first + group_ / 2;
        float* to = scores + r * tile_pitch + key;
        Vec<float> products = __builtin_convertvector(sums[r][0], Vec<float>) * factors[0];
        store(to, multiply_add(products, load(scales_ + key),
                               multiply_add(load(biases_ + key), splat(factors[1]),
                                            first ? load(to) : Vec<float>{})));
      }
    }
  }

  void pair_weights(const float* weights, Weights& paired) const {
    constexpr float middle = 1 << (Bits - 1);
    const int count = span_;
    float scaled[tile_rows];
    Vec<float> offsets = {};
    for (int key = 0; key < count; key += width) {
      Vec<float> product = load(weights + key) * load(scales_ + key);
      store(scaled + key, product);
      offsets += multiply_add(load(weights + key), load(biases_ + key), product * middle);
    }
    paired.unit = integer_unit(scaled, count);
    float times = 1 / paired.unit;
    Vec<int32_t> rounded = {};
    for (int key = 0; key < count; key += 2 * width) {
      Vec<uint32_t> pairs =
          round_to_halves(load(scaled + key) * times, load(scaled + key + width) * times);
      memcpy(paired.pairs + key / 2, &pairs, sizeof(pairs));
      rounded = add_pair_products(rounded, pairs, splat(0x10001u));
    }
    // In effect the codes count from their middle, so that the weights' rounding averages out.
    paired.offset =
        sum_lanes(offsets - __builtin_convertvector(rounded, Vec<float>) * (middle * paired.unit));
  }

  // Each lane takes a word, from two keys.
  template <int Rows>
  __attribute__((noinline)) void add_words(const Weights* weights, int value, float* sums,
                                           int pitch) const {
    int steps = span_ / 2 / runs_per_vector;
    Vec<uint32_t> halves[2][tile_rows / 2 / runs_per_vector];
    for (int step = 0; step < steps; step++) {
      int pair = step * runs_per_vector, key = pair + (pair & -width);
      Vec<uint32_t> a = runs_of(key, value), b = runs_of(key + width, value);
      halves[0][step] = (a & 0xffff) | b << 16, halves[1][step] = a >> 16 | (b & 0xffff0000);
    }
    MK_UNROLL
    for (int code = 0; code < 2 * per_half; code += 2) {
      Vec<int32_t> totals[Rows][2] = {};
      for (int step = 0; step < steps; step++) {
        Vec<uint32_t> words = halves[code / per_half][step];
        Vec<uint32_t> codes[2] = {code_pairs(words, code % per_half),
                                  code_pairs(words, code % per_half + 1)};
        MK_UNROLL
        for (int i = 0; i < 2 * Rows; i++) {
          using Pairs = std::conditional_t<runs_per_vector == 2, uint64_t, uint32_t>;
          auto pairs = splat(load_as<Pairs>(weights[i / 2].pairs + step * runs_per_vector));
          Vec<int32_t>& total = totals[i / 2][i % 2];
          total = add_pair_products(total, codes[i % 2], Vec<uint32_t>(pairs));
          compute_here(total);
        }
      }
      MK_UNROLL
      for (int i = 0; i < 2 * Rows; i += runs_per_vector) {
        auto [even, odd] = totals[i / 2];
        Vec<int32_t> total = runs_per_vector == 2
                                 ? alternate<0>(even, odd) + alternate<1>(even, odd)
                                 : totals[i / 2][i % 2];
        float* to = sums + i / 2 * pitch + (code + i % 2) * run_words;
        store(to, multiply_add(__builtin_convertvector(total, Vec<float>),
                               splat(weights[i / 2].unit), load(to) + weights[i / 2].offset));
      }
    }
  }

  const CachedCell& cell_;
  Role role_;
  int size_, group_, span_;
  CachedCell::CopiedWords copy_;
  CachedCell::Words words_;
  CachedCell::Factors all_scales_, all_biases_;
  alignas(64) float scales_[tile_pitch], biases_[tile_pitch];
};

}  // namespace mk::MK_ISA
