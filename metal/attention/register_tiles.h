// Stands in for Tiles when one simdgroup has at most 8 rows, and the keys and values are packed.
// Codes go from device memory to registers, and are decoded into fragments there. The next step's
// keys load while this step's values are added, and its values while its keys are multiplied.
//
// A lane takes whole runs of a head, which reorders a sum's terms and the result's columns. The
// matrix units take 16 rows, so the other 8 serve the next columns.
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

  MK_INLINE void load(const thread Schedule<C>& schedule, const thread Array* arrays, Step step,
                      uint column) thread {
    uint key = schedule.key_of(step.first_column + column);
    bool present = step.flags != 0 && key < schedule.arrays.header().keys;
    MK_UNROLL
    for (int r = 0; r < count; r++) {
      quantized::Source<Format> from = arrays[r].of_key(schedule, key);
      MK_UNROLL
      for (int i = 0; i < loads; i++)
        packs[r][i] = load_words_ahead<Run::width>(present, Run::pack_at(from, i));
      scales[r] = load_half_ahead(present, from.scale);
      biases[r] = load_half_ahead(present, from.bias);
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

template <typename C>
struct RegisterTiles {
  using T = typename C::T;
  using Scores = typename Side<C, 0>::Scores;
  using Sums = typename Side<C, 1>::Sums;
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
      for (int pair = 0; pair < C::key_size / 8; pair += 2) {
        const thread uint* q = queries + pair / 4 * 4;
        uint left[4] = {q[0], q[2], q[1], q[3]};
        auto run = keys[j].run(2 * pair / Keys::length);
        int own = pair % (Keys::length / 2);
        multiply_fragments(T(), sums[pair / 2 % 2], left, run.template pair<T>(own),
                           run.template pair<T>(own + 1), index);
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
      uint left[2][4] = {{low, 0, high, 0}, {0, low, 0, high}};
      MK_UNROLL
      for (int i = 0; i < C::value_size / 8; i += 2) {
        float both[4];
        MK_UNROLL
        for (int e = 0; e < 4; e++) both[e] = sums.sums[0][i + e / 2][e % 2];
        MK_UNROLL
        for (int e = 0; e < 2; e++)
          multiply_fragments(T(), both, left[e], value_pair(2 * j, i + e),
                             value_pair(2 * j + 2, i + e), index);
        MK_UNROLL
        for (int e = 0; e < 4; e++) sums.sums[0][i + e / 2][e % 2] = both[e];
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
    uint line = schedule.first_row + row();
    if (line >= schedule.rows()) return;
    out += schedule.arrays.at(role, schedule.first_head + line % C::packed_heads,
                              line / C::packed_heads, 0);
    MK_UNROLL
    for (int j = 0; j < C::value_size / 4; j += 4) {
      int e = j / (C::value_size / 8), i = j % (C::value_size / 8);
      float four[4];
      MK_UNROLL
      for (int n = 0; n < 4; n++) four[n] = sums.sums[0][i + n][e] * factor;
      store_wide<4>(
          four, out + Values::first_value(i / Values::length, column() + e) + i % Values::length);
    }
  }
};

}  // namespace attention
}  // namespace mk
