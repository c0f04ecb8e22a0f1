// Attention for many queries on the CPU, with an online softmax over each tile's kept cells.
#pragma once

#include "csrc/attention/cpu_tile.h"

namespace mk::MK_ISA {

inline void attend_tile(const QueryTile& tile, ScratchFloats scratch) {
  const int key_size = tile.job.key_size, value_size = tile.job.value_size, span = tile.span();
  float *queries = scratch.take(padded(key_size)), *sums = scratch.take(padded(value_size));
  float* columns =
      scratch.take(tile_rows, tile.pitch_of(key_size > value_size ? key_size : value_size));
  float *scores = scratch.take(tile_rows), *biases = scratch.take(tile_rows);
  float *peaks = scratch.take(1), *totals = scratch.take(1), *shrinks = scratch.take(1);
  tile.read(role_q, key_size, columns, queries);
  memset(sums, 0, padded(value_size) * tile_pitch * sizeof(float));
  for (int i = 0; i < span; i++) peaks[i] = minus_infinity, totals[i] = 0;

  tile.walk([&](int key, int count, bool is_mixed) {
    tile.read_columns(role_k, key, count, columns);
    tile.multiply(columns, key_size, count, queries, tile.arrays.query_factor(), scores);
    tile.finish_scores(key, count, is_mixed, scores, nullptr, biases);
    // Two vectors at a time, so that each has something to do while the other's peak waits.
    constexpr int together = lanes<float> < 16 ? 2 : 1;
    for (int i = 0; i < span; i += together * lanes<float>) {
      Vec<float> peak[together], reference[together], total[together] = {};
      for (int v = 0; v < together; v++) peak[v] = load(peaks + i + v * lanes<float>);
      for (int j = 0; j < count; j++) {
        for (int v = 0; v < together; v++) {
          Vec<float> score = load(scores + j * tile_pitch + i + v * lanes<float>);
          peak[v] = score > peak[v] ? score : peak[v];
        }
      }
      for (int v = 0; v < together; v++)
        reference[v] = peak[v] == minus_infinity ? Vec<float>{} : peak[v];
      for (int j = 0; j < count; j++) {
        for (int v = 0; v < together; v++) {
          float* at = scores + j * tile_pitch + i + v * lanes<float>;
          Vec<float> weight = VectorMath::exp(load(at) - reference[v]);
          store(at, weight);
          total[v] += weight;
        }
      }
      for (int v = 0, at = i; v < together; v++, at += lanes<float>) {
        Vec<float> shrink = VectorMath::exp(load(peaks + at) - reference[v]);
        store(shrinks + at, shrink);
        store(totals + at, multiply_add(load(totals + at), shrink, total[v]));
        store(peaks + at, peak[v]);
      }
    }
    tile.read_columns(role_v, key, count, columns);
    tile.add_weighted(columns, value_size, count, scores, sums, shrinks);
  });

  for (int row = 0; row < span; row++)
    shrinks[row] = row < tile.rows ? tile.arrays.finish_row(tile.head(row), tile.query(row),
                                                            peaks[row], totals[row])
                                   : 0;
  tile.write(sums, value_size, shrinks, columns);
}

inline void run_forward_tasks(const CpuAttention& job, int64_t begin, int64_t end, void* scratch) {
  const Header& header = job.header;
  // Tiles start afresh with each query's list.
  int64_t lines_per_item = header.heads / job.packed_heads,
          together = (job.data[role_indices] ? 1 : int64_t(header.queries)) * job.packed_heads,
          tiles_together = ceil_div(together, job.cell);
  ScratchFloats rest = {static_cast<float*>(scratch)};
  float* spare = take_spare(job, rest);
  for (int64_t task = begin; task < end; task++) {
    int64_t line = task / header.tiles, number = task % header.tiles;
    // Tiles come from the two ends in turn, so that causal ranges of tasks have equal work.
    int64_t tile = number % 2 ? number / 2 : header.tiles - 1 - number / 2;
    int64_t row = tile % tiles_together * job.cell;
    AttentionArrays arrays(job, line / lines_per_item);
    attend_tile({job, arrays, line % lines_per_item * job.packed_heads,
                 tile / tiles_together * together + row,
                 int(least<int64_t>(job.cell, together - row)), spare},
                rest);
  }
}

}  // namespace mk::MK_ISA
