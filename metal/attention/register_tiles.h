// Stands in for Tiles when one simdgroup has at most 8 rows, and the keys and values are packed.
// Codes go from device memory to registers, and are decoded into fragments there. The next step's
// keys load while this step's values are added, and its values while its keys are multiplied.
//
// A lane takes whole runs of a head, which reorders a sum's terms and the result's columns. The
// matrix units take 16 rows. For the scores, the other 8 serve the next columns. The values'
// product is transposed, so that the values fill all 16.
#pragma once

#include "metal/attention/tiles.h"
#include "metal/portable/ahead.h"

namespace mk {
namespace attention {

// A lane's runs of the keys (Number 0) or values (1), if Lanes lanes share a head.
template <typename C, int Number, int Lanes>
struct LaneRuns {
  using Array = PackedArray<C, Number>;
  using Format = typename Array::Format;
  MK_CONST int usual = quantized::run_length(Format::bits, Format::group);
  MK_CONST int length = Array::size / Lanes < usual ? Array::size / Lanes : usual;
  MK_CONST int count = Array::size / Lanes / length;

  using Run = quantized::Run<Format, length>;
  MK_CONST int loads = Run::word_count / Run::width;

  Pack<uint, Run::width> packs[count][loads];
  uint scales[count], biases[count];

  static MK_INLINE uint first_value(int run, uint member) {
    return (run * Lanes + member) * length;
  }

  // An absent key has a weight of 0, and the last key stands in for it.
  MK_INLINE void load(const thread Schedule<C>& schedule, const thread Array* arrays, Step step,
                      uint column) thread {
    uint key = schedule.key_of(step.first_column + column), keys = schedule.arrays.header().keys;
    MK_UNROLL
    for (int r = 0; r < count; r++) {
      quantized::Source<Format> from = arrays[r].of_key(schedule, min(key, keys - 1));
      MK_UNROLL
      for (int i = 0; i < loads; i++)
        packs[r][i] = load_words_ahead<Run::width>(Run::pack_at(from, i));
      // A list may leave that key out, and then a NaN in it must reach nothing.
      scales[r] = biases[r] = 0;
      if (C::listed && key >= keys) continue;
      scales[r] = load_half_ahead(from.scale);
      biases[r] = load_half_ahead(from.bias);
    }
  }

  MK_INLINE Run run(int r) const thread {
    Run result;
    MK_UNROLL
    for (int i = 0; i < loads; i++) result.packs[i] = packs[r][i];
    result.stored_scale = as_type<typename C::T>(ushort(scales[r]));
    result.stored_bias = as_type<typename C::T>(ushort(biases[r]));
    return result;
  }
};

// A lane's values 2 i and 2 i + 1, each of the rows fragment_column and the next.
template <typename C>
struct TransposedSums {
  MK_CONST int tiles = C::value_size / 16;

  float sums[tiles][4];
  uint lane;

  MK_INLINE void clear() thread {
    MK_UNROLL
    for (int i = 0; i < 4 * tiles; i++) sums[i / 4][i % 4] = 0.0f;
  }

  template <int Pending>
  MK_INLINE void wait() const thread {}

  static MK_INLINE float sum_over_line(float own) { return Side<C, 0>::Scores::sum_over_line(own); }

  // Each lane gives the factor of the row whose scores it has.
  MK_INLINE void scale_line(int h, float factor) thread {
    MK_UNROLL
    for (int e = 0; e < 2 && h == 0; e++) {
      uint from = first_lane_of_row(fragment_column(lane) + e);
      float own = as_type<float>(shuffle(as_type<uint>(factor), from));
      MK_UNROLL
      for (int i = 0; i < 2 * tiles; i++) sums[i / 2][i % 2 * 2 + e] *= own;
    }
  }
};

template <typename C>
struct RegisterTiles {
  using T = typename C::T;
  using Scores = typename Side<C, 0>::Scores;
  using Sums = TransposedSums<C>;
  using Keys = LaneRuns<C, 0, 4>;
  using Values = LaneRuns<C, 1, 8>;

  Schedule<C> schedule;
  Walk<1, true> walk;
  Step current, upcoming;
  uint index;
  uint queries[C::key_size / 8];  // pairs
  typename Keys::Array key_arrays[Keys::count];
  typename Values::Array value_arrays[Values::count];
  Keys keys[C::step / 8];
  Values values[C::step / 4];

  MK_INLINE uint lane() const thread { return index; }
  MK_INLINE uint row() const thread { return fragment_row(index); }
  MK_INLINE uint column() const thread { return fragment_column(index); }
  MK_INLINE Step step() const thread { return current; }
  MK_INLINE bool team_skips() const thread { return false; }
  static MK_INLINE Scores as_weights(Scores scores) { return scores; }

  MK_INLINE void clear(thread Sums& sums) const thread { sums.lane = index, sums.clear(); }

  MK_INLINE void start(threadgroup float*, Position position) thread {
    index = position.index;
    schedule.start(position);
    MK_UNROLL
    for (int r = 0; r < Keys::count; r++)
      key_arrays[r].start(schedule, Keys::first_value(r, column() / 2));
    MK_UNROLL
    for (int r = 0; r < Values::count; r++)
      value_arrays[r].start(schedule, Values::first_value(r, row()));
    walk.start(schedule, index);
    upcoming = schedule.next_step(walk, index);
    load_keys();
    load_values();
    load_queries();
  }

  MK_INLINE bool next() thread {
    current = upcoming;
    upcoming = schedule.next_step(walk, index);
    return current.flags != 0;
  }

  MK_INLINE void load_queries() thread {
    const thread Arrays<C>& arrays = schedule.arrays;
    uint line = schedule.last_row(schedule.first_row + row() + 1);
    const device T* from =
        arrays.q +
        arrays.at(role_q, schedule.first_head + line % C::packed_heads, line / C::packed_heads, 0);
    MK_UNROLL
    for (int i = 0; i < C::key_size / 4; i += 8) {
      uint value = Keys::first_value(i / Keys::length, column() / 2) + i % Keys::length;
      int64_t stride = C::aligned ? 1 : arrays.header().strides[role_q].column;
      Pack<T, 8> pack = load_stepped<8, C::aligned ? 1 : -1>(from + value * stride, stride);
      MK_UNROLL
      for (int e = 0; e < 8; e += 2)
        queries[(i + e) / 2] = pair_of(pack.values[e], pack.values[e + 1]);
    }
  }

  MK_INLINE void load_keys() thread {
    MK_UNROLL
    for (int j = 0; j < C::step / 8; j++)
      keys[j].load(schedule, key_arrays, upcoming, 8 * j + row());
    finish_loads_ahead();
  }

  MK_INLINE void load_values() thread {
    MK_UNROLL
    for (int i = 0; i < C::step / 4; i++)
      values[i].load(schedule, value_arrays, upcoming, i / 2 * 8 + column() + i % 2);
    finish_loads_ahead();
  }

  template <int Number>
  MK_INLINE void multiply(thread Scores& scores) thread {
    MK_UNROLL
    for (int j = 0; j < C::step / 8; j++) {
      float sums[2][4] = {};
      MK_UNROLL
      for (int i = 0; i < C::key_size / 16; i++) {
        int pair = i / 2 * 4 + i % 2, own = pair % (Keys::length / 2);
        auto run = keys[j].run(2 * pair / Keys::length);
        multiply_fragments(T(), sums[i % 2], queries + i / 2 * 4, run.template pair<T>(own),
                           run.template pair<T>(own + 2), index);
      }
      MK_UNROLL
      for (int e = 0; e < 4; e++) scores.sums[0][j][e] = e < 2 ? sums[0][e] + sums[1][e + 2] : 0.0f;
    }
    load_keys();
  }

  template <int Number, int Lag>
  MK_INLINE void add_weighted(thread Sums& sums, const thread Scores& weights) thread {
    MK_UNROLL
    for (int j = 0; j < C::step / 8; j += 2) {
      uint low = pack_pair<T>(weights.sums[0][j][0], weights.sums[0][j][1]);
      uint high = pack_pair<T>(weights.sums[0][j + 1][0], weights.sums[0][j + 1][1]);
      MK_UNROLL
      for (int i = 0; i < Sums::tiles; i++) {
        uint left[4];
        MK_UNROLL
        for (int e = 0; e < 4; e++) left[e] = value_pair(2 * j + e / 2 * 2, 2 * i + e % 2);
        multiply_fragments(T(), sums.sums[i], left, low, high, index);
      }
    }
    load_values();
  }

  // This lane's value i of two neighbouring keys.
  MK_INLINE uint value_pair(int key, int i) const thread {
    auto first = values[key].run(i / Values::length),
         second = values[key + 1].run(i / Values::length);
    return first.template pair_with<T>(second, i % Values::length);
  }

  template <int Number, typename Out>
  MK_INLINE void store(const thread Sums& sums, float factor, Role role,
                       device Out* out) const thread {
    MK_UNROLL
    for (int e = 0; e < 2; e++) {
      uint line = schedule.first_row + column() + e;
      if (line >= schedule.rows()) return;
      device Out* to = out + schedule.arrays.at(role, schedule.first_head + line % C::packed_heads,
                                                line / C::packed_heads, 0);
      MK_UNROLL
      for (int i = 0; i < C::value_size / 8; i += 4) {
        float four[4];
        MK_UNROLL
        for (int n = 0; n < 4; n++) four[n] = sums.sums[(i + n) / 2][n % 2 * 2 + e] * factor;
        store_wide<4>(four,
                      to + Values::first_value(i / Values::length, row()) + i % Values::length);
      }
    }
  }
};

}  // namespace attention
}  // namespace mk
