// Attention for a few rows on the CPU. Keys and values are read once, where they lie, and lanes go
// along a head.
#pragma once

#include "csrc/attention/cpu_few_rows.h"
#include "csrc/attention/cpu_integers.h"

namespace mk::MK_ISA {

// A task leaves this for each row: its sums, its peak and its total.
inline int partial_pitch(const CpuAttention& job) {
  return padded(job.value_size) + 2;
}

class Decoder {
 public:
  Decoder(const CpuAttention& job, int64_t task, ScratchFloats scratch)
      : job_(job),
        queries_count_(job.header.queries / job.header.tiles),
        rows_(queries_count_ * job.packed_heads),
        line_(task / job.parts / job.header.tiles),
        arrays_(job, line_ / (job.header.heads / job.packed_heads)),
        first_query_(task / job.parts % job.header.tiles),
        first_head_(line_ % (job.header.heads / job.packed_heads) * job.packed_heads),
        part_(task % job.parts),
        partial_(job.partial + task * rows_ * partial_pitch(job)),
        queries_(scratch.take(rows_, padded(job.key_size))),
        cached_(scratch.take(tile_rows, padded(job.key_size) + padded(job.value_size))),
        scores_(scratch.take(rows_)),
        biases_(scratch.take(1)) {}

  void run() {
    const int key_size = padded(job_.key_size), value_size = padded(job_.value_size);
    const attention::Strides &k = job_.header.strides[role_k], &v = job_.header.strides[role_v];
    in_place_ = k.column == 1 && v.column == 1 && key_size == job_.key_size &&
                value_size == job_.value_size && !job_.data[role_indices] && !job_.key_format;
    in_pairs_ = multiplies_pairs && job_.elements[role_q] == Element::bf16 &&
                (job_.key_format || (in_place_ && (key_size | value_size) % 32 == 0));
    for (int row = 0; row < rows_; row++) {
      float* query = queries_ + row * key_size;
      arrays_.read_rows(role_q, head(row), query_of(row), 1, job_.key_size, query, 0);
      if (suits_integers(job_, job_.key_format)) {
        pair_query(query, key_size, job_.key_format);
      } else if (in_pairs_) {
        convert_run(query, key_size, reinterpret_cast<Bfloat*>(query));
      }
      state(row)[value_size] = minus_infinity;
    }
    int64_t first, end, last_query = query_of(rows_ - 1);
    arrays_.find_keys(first_query_, last_query, first, end);
    int64_t each = ceil_div(end - first, job_.parts * job_.cell) * job_.cell;
    first += part_ * each, end = least(end, first + each);
    for (int64_t key = first; key < end; key += job_.cell) {
      int count = least<int64_t>(job_.cell, end - key),
          cell = arrays_.cell(first_head_, first_query_, last_query, key, count);
      if (cell == cell_empty) continue;
      add_cell({job_, arrays_, first_head_ / job_.header.heads_per_key, first_query_, key, count},
               cell == cell_mixed);
    }
    for (int row = 0; row < rows_ && suits_integers(job_, job_.value_format); row++)
      reorder_sums(state(row), value_size, job_.value_format.bits);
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
      float factor = arrays_.finish_row(head(row), query_of(row), peak, total);
      for (int i = 0; i < size; i++) sums[i] *= factor;
      arrays_.write_row(role_out, head(row), query_of(row), sums, job_.value_size);
    }
  }

 private:
  int64_t head(int row) const { return first_head_ + row % job_.packed_heads; }
  int64_t query_of(int row) const { return first_query_ + row / job_.packed_heads; }
  float* state(int row) const { return partial_ + row * partial_pitch(job_); }

  void add_cell(const CachedCell& cell, bool is_mixed) {
    with_rows(cell, role_k, [&](auto&& keys) { keys.score(queries_, rows_, scores_); });
    for (int row = 0; row < rows_; row++) weigh(row, cell.first, cell.count, is_mixed);
    with_rows(cell, role_v, [&](auto&& values) {
      values.add_weighted(scores_, rows_, partial_, partial_pitch(job_));
    });
  }

  // Gives `use` the cell's keys or values, where they lie or in scratch.
  template <typename Use>
  void with_rows(const CachedCell& cell, Role role, Use use) {
    const int size = padded(cell.size(role));
    auto use_rows = [&]<typename Stored>(const Stored* start, int64_t pitch, int64_t ahead) {
      if constexpr (multiplies_pairs && std::is_same_v<Stored, Bfloat>) {
        if (in_pairs_) return use(FewRows<Stored, 2>{{start, pitch, ahead}, cell.count, size});
      }
      use(FewRows<Stored, 1>{{start, pitch, ahead}, cell.count, size});
    };
    if (suits_integers(job_, cell.format(role)))
      return cell.format(role).bits == 4 ? use(IntegerCell<4>(cell, role))
                                         : use(IntegerCell<8>(cell, role));
    if (in_place_) {
      int64_t pitch = job_.header.strides[role].row;
      with_float_type<float>(job_.elements[role], [&]<typename Stored>(Stored*) {
        use_rows(arrays_.at<const Stored>(role, cell.head, cell.first, 0), pitch,
                 tile_rows * pitch);
      });
    } else if (multiplies_pairs && in_pairs_) {
      cell.decode(role, reinterpret_cast<Bfloat*>(cached_), size);
      use_rows(reinterpret_cast<const Bfloat*>(cached_), size, 0);
    } else {
      cell.read(role, cached_, size);
      use_rows(static_cast<const float*>(cached_), size, 0);
    }
  }

  // Turns a row's products into weights, and brings its sums so far to their scale.
  void weigh(int row, int key, int count, bool is_mixed) {
    const int size = padded(job_.value_size), span = padded_keys(count);
    const bool narrows = in_pairs_ && !suits_integers(job_, job_.value_format);
    float factor = arrays_.query_factor(), *scores = scores_ + row * tile_pitch, *sums = state(row);
    if (is_mixed) arrays_.read_biases(head(row), query_of(row), key, count, biases_);
    Vec<float> peaks = splat(sums[size]), totals = {};
    for (int i = 0; i < span; i += lanes<float>) {
      Vec<float> score = load(scores + i) * factor;
      if (job_.header.softcap) score = VectorMath::tanh(score) * job_.header.softcap;
      if (is_mixed) score = with_bias(score, load(biases_ + i));
      score = lane_numbers<Vec<int32_t>>() < count - i ? score : splat(minus_infinity);
      store(scores + i, score);
      peaks = score > peaks ? score : peaks;
    }
    float peak = largest_lane(peaks)[0];
    for (int i = 0; i < span; i += lanes<float>) {
      Vec<float> weight = VectorMath::exp(load(scores + i) - (peak == minus_infinity ? 0 : peak));
      narrows ? store(reinterpret_cast<Bfloat*>(scores) + i, weight) : store(scores + i, weight);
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
  int queries_count_, rows_;
  int64_t line_;
  AttentionArrays arrays_;
  int64_t first_query_, first_head_, part_;
  float *partial_, *queries_, *cached_, *scores_, *biases_;
  bool in_place_ = false, in_pairs_ = false;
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
