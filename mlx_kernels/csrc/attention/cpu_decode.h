// Attention for a few rows on the CPU. Keys and values are read once, where they lie, and lanes go
// along a head.
#pragma once

#include "csrc/attention/cpu_arrays.h"
#include "csrc/attention/cpu_product.h"

namespace mk::MK_ISA {

// A task leaves this for each row: its sums, its peak and its total.
inline int partial_pitch(const CpuAttention& job) {
  return padded(job.value_size) + 2;
}

// Rows of keys or of values, in memory or in scratch.
template <typename Stored>
struct HeadRows {
  const Stored* start;
  int64_t pitch;
};

// scores[row][key], two keys at a time. Meanwhile, what comes next is prefetched.
template <int Rows, typename Stored>
void score_keys(const float* queries, int size, HeadRows<Stored> keys, int count,
                HeadRows<Stored> values, int value_size, float* scores) {
  for (int key = 0; key < count; key += 2) {
    const Stored* pair[] = {keys.start + key * keys.pitch,
                            keys.start + least(key + 1, count - 1) * keys.pitch};
    for (int j = 0; j < 2; j++) {
      for (int i = 0; i < value_size; i += 64 / sizeof(Stored))
        __builtin_prefetch(values.start + (key + j) * values.pitch + i, 0, 2);
      for (int i = 0; i < size; i += 64 / sizeof(Stored))
        __builtin_prefetch(pair[j] + count * keys.pitch + i, 0, 2);
    }
    Vec<float> sums[Rows][2] = {};
    for (int i = 0; i < size; i += lanes<float>) {
      Vec<float> both[] = {load(pair[0] + i), load(pair[1] + i)};
      MK_UNROLL
      for (int r = 0; r < 2 * Rows; r++)
        sums[r / 2][r % 2] =
            multiply_add(load(queries + r / 2 * size + i), both[r % 2], sums[r / 2][r % 2]);
    }
    MK_UNROLL
    for (int r = 0; r < Rows; r++) {
      // The even lanes then have the first key's terms, and the odd ones the second's.
      Vec<float> mixed =
          interleave<0>(sums[r][0], sums[r][1]) + interleave<1>(sums[r][0], sums[r][1]);
      mixed = sum_alternate_lanes(mixed);
      memcpy(scores + r * tile_pitch + key, &mixed, 2 * sizeof(float));
    }
  }
}

class Decoder {
 public:
  Decoder(const CpuAttention& job, int64_t task, ScratchFloats scratch)
      : job_(job),
        rows_(job.header.queries * job.packed_heads),
        arrays_(job, task / job.parts / (job.header.heads / job.packed_heads)),
        first_head_(task / job.parts % (job.header.heads / job.packed_heads) * job.packed_heads),
        part_(task % job.parts),
        partial_(job.partial + task * rows_ * partial_pitch(job)),
        queries_(scratch.take(rows_, padded(job.key_size))),
        keys_(scratch.take(tile_rows, padded(job.key_size))),
        values_(scratch.take(tile_rows, padded(job.value_size))),
        scores_(scratch.take(rows_)),
        biases_(scratch.take(1)) {}

  void run() {
    const int key_size = padded(job_.key_size), value_size = padded(job_.value_size);
    for (int row = 0; row < rows_; row++) {
      float* query = queries_ + row * key_size;
      arrays_.read_rows(role_q, head(row), row / job_.packed_heads, 1, job_.key_size, query, 0);
      for (int i = 0; i < key_size; i++) query[i] *= arrays_.query_factor();
      state(row)[value_size] = minus_infinity;
    }
    int64_t first, end, last_query = job_.header.queries - 1,
                        key_head = first_head_ / job_.header.heads_per_key;
    arrays_.find_keys(0, last_query, first, end);
    int64_t each = ceil_div(end - first, job_.parts * job_.cell) * job_.cell;
    first += part_ * each, end = least(end, first + each);
    const attention::Strides &k = job_.header.strides[role_k], &v = job_.header.strides[role_v];
    bool in_place = k.column == 1 && v.column == 1 && key_size == job_.key_size &&
                    value_size == job_.value_size;
    for (int64_t key = first; key < end; key += job_.cell) {
      int count = least<int64_t>(job_.cell, end - key),
          cell = arrays_.cell(first_head_, 0, last_query, key, count);
      if (cell == cell_empty) continue;
      if (in_place) {
        with_float_type<float>(job_.elements[role_k], [&]<typename Stored>(Stored*) {
          add_cell<Stored>({arrays_.at<Stored>(role_k, key_head, key, 0), k.row},
                           {arrays_.at<Stored>(role_v, key_head, key, 0), v.row}, key, count, cell);
        });
      } else {
        arrays_.read_rows(role_k, key_head, key, count, job_.key_size, keys_, key_size);
        arrays_.read_rows(role_v, key_head, key, count, job_.value_size, values_, value_size);
        add_cell<float>({keys_, key_size}, {values_, value_size}, key, count, cell);
      }
    }
  }

  // Of a line's first task.
  void join() {
    const int size = padded(job_.value_size), between = rows_ * partial_pitch(job_);
    for (int row = 0; row < rows_; row++) {
      float *sums = state(row), peak = minus_infinity, total = 0;
      for (int part = 0; part < job_.parts; part++)
        peak = sums[part * between + size] > peak ? sums[part * between + size] : peak;
      for (int part = 0; part < job_.parts; part++) {
        const float* own = sums + part * between;
        float share = own[size] == peak ? 1 : __builtin_expf(own[size] - peak);
        total += share * own[size + 1];
        for (int i = 0; i < size; i++) sums[i] = (part > 0 ? sums[i] : 0) + share * own[i];
      }
      float factor = arrays_.finish_row(head(row), row / job_.packed_heads, peak, total);
      for (int i = 0; i < size; i++) sums[i] *= factor;
      arrays_.write_row(role_out, head(row), row / job_.packed_heads, sums, job_.value_size);
    }
  }

 private:
  int64_t head(int row) const { return first_head_ + row % job_.packed_heads; }
  float* state(int row) const { return partial_ + row * partial_pitch(job_); }

  template <typename Stored>
  void add_cell(HeadRows<Stored> keys, HeadRows<Stored> values, int key, int count, int cell) {
    const int key_size = padded(job_.key_size), value_size = padded(job_.value_size);
    for (int row = 0, some; row < rows_; row += some) {
      some = least(rows_ - row, 4);
      auto* score = some == 4   ? score_keys<4, Stored>
                    : some == 3 ? score_keys<3, Stored>
                    : some == 2 ? score_keys<2, Stored>
                                : score_keys<1, Stored>;
      score(queries_ + row * key_size, key_size, keys, count, values, value_size,
            scores_ + row * tile_pitch);
    }
    for (int row = 0; row < rows_; row++) weigh(row, key, count, cell == cell_mixed);
    SmallProduct<Stored>{scores_,  tile_pitch,          1,     values.start, values.pitch,
                         partial_, partial_pitch(job_), rows_, value_size,   count,
                         true}
        .run();
  }

  // Turns a row's products into weights, and brings its sums so far to their scale.
  void weigh(int row, int key, int count, bool is_mixed) {
    const int size = padded(job_.value_size), span = padded(count);
    float *scores = scores_ + row * tile_pitch, *sums = state(row);
    if (is_mixed) arrays_.read_biases(head(row), row / job_.packed_heads, key, count, biases_);
    Vec<float> peaks = splat(sums[size]), totals = {};
    for (int i = 0; i < span; i += lanes<float>) {
      Vec<float> score = load(scores + i);
      if (job_.header.softcap) score = VectorMath::tanh(score) * job_.header.softcap;
      if (is_mixed) score = with_bias(score, load(biases_ + i));
      score = lane_numbers<Vec<int32_t>>() < count - i ? score : splat(minus_infinity);
      store(scores + i, score);
      peaks = score > peaks ? score : peaks;
    }
    float peak = largest_lane(peaks)[0];
    for (int i = 0; i < span; i += lanes<float>) {
      Vec<float> weight = VectorMath::exp(load(scores + i) - (peak == minus_infinity ? 0 : peak));
      store(scores + i, weight);
      totals += weight;
    }
    if (peak > sums[size]) {
      float shrink = __builtin_expf(sums[size] - peak);
      for (int i = 0; i < size + 2; i++) sums[i] *= shrink;
      sums[size] = peak;
    }
    sums[size + 1] += sum_lanes(totals);
  }

  const CpuAttention& job_;
  int rows_;
  AttentionArrays arrays_;
  int64_t first_head_, part_;
  float *partial_, *queries_, *keys_, *values_, *scores_, *biases_;
};

inline void run_decoding_tasks(const CpuAttention& job, int64_t begin, int64_t end, void* scratch) {
  for (int64_t task = begin; task < end; task++)
    Decoder(job, task, {static_cast<float*>(scratch)}).run();
}

inline void join_decoded(const CpuAttention& job, int64_t begin, int64_t end) {
  // It needs no scratch.
  for (int64_t line = begin; line < end; line++)
    Decoder(job, line * job.parts, {job.partial}).join();
}

}  // namespace mk::MK_ISA
