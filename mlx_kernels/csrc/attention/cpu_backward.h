// The gradients of attention on the CPU, in one pass over the scores. A task has float32 sums of
// its own for the gradients of its keys and values.
#pragma once

#include "csrc/attention/cpu_tile.h"

namespace mk::MK_ISA {

// Each key has the sums for itself and then for its value.
inline int sums_pitch(const CpuAttention& job) {
  return padded(job.key_size) + padded(job.value_size);
}

inline void differentiate_tile(const QueryTile& tile, float* key_sums, ScratchFloats scratch) {
  const int key_size = tile.job.key_size, value_size = tile.job.value_size, span = tile.span();
  const int key_pitch = tile.pitch_of(key_size), value_pitch = tile.pitch_of(value_size);
  const AttentionArrays& arrays = tile.arrays;
  float *queries = scratch.take(tile_rows, key_pitch),
        *cotangents = scratch.take(tile_rows, value_pitch);
  float *keys = scratch.take(tile_rows, key_pitch), *values = scratch.take(tile_rows, value_pitch);
  float *queries_by_value = scratch.take(padded(key_size)),
        *cotangents_by_value = scratch.take(padded(value_size));
  float* sums = scratch.take(padded(key_size));
  float *weights = scratch.take(tile_rows), *slopes = scratch.take(tile_rows),
        *biases = scratch.take(tile_rows);
  float *logarithms = scratch.take(1), *deltas = scratch.take(1);
  tile.read(role_q, key_size, queries, queries_by_value);
  tile.read(role_cotangent, value_size, cotangents, cotangents_by_value);
  memset(sums, 0, padded(key_size) * tile_pitch * sizeof(float));
  for (int row = 0; row < span; row++) {
    int own = least(row, tile.rows - 1);
    float lse = arrays.value(role_lse, tile.head(own), tile.query(own));
    // The lse of a query that sees nothing is -inf, as its scores are.
    logarithms[row] = lse == minus_infinity ? 0 : lse;
    deltas[row] = arrays.value(role_delta, tile.head(own), tile.query(own));
  }

  auto for_each_vector = [&](int count, auto body) __attribute__((always_inline)) {
    for (int j = 0; j < count; j++) {
      for (int i = 0; i < span; i += lanes<float>) body(j * tile_pitch + i, i);
    }
  };
  tile.walk([&](int key, int count, bool is_mixed) {
    tile.read_columns(role_k, key, count, keys);
    tile.multiply(keys, key_size, count, queries_by_value, arrays.query_factor(), weights);
    tile.read_columns(role_v, key, count, values);
    tile.multiply(values, value_size, count, cotangents_by_value, 1, slopes);
    for_each_vector(
        count, [&](int at, int i) { store(slopes + at, load(slopes + at) - load(deltas + i)); });
    tile.finish_scores(key, count, is_mixed, weights, slopes, biases);
    for_each_vector(count, [&](int at, int i) {
      Vec<float> weight = VectorMath::exp(load(weights + at) - load(logarithms + i));
      store(weights + at, weight);
      store(slopes + at, load(slopes + at) * weight);
    });
    int pitch = sums_pitch(tile.job);
    float* own = key_sums + int64_t(key) * pitch;
    tile.add_to_columns(cotangents, value_size, count, weights, 1, own + padded(key_size), pitch);
    tile.add_to_columns(queries, key_size, count, slopes, arrays.query_factor(), own, pitch);
    tile.add_weighted(keys, key_size, count, slopes, sums);
  });

  for (int row = 0; row < span; row++) deltas[row] = arrays.query_factor();
  tile.write(sums, key_size, deltas, queries);
}

inline void run_backward_tasks(const CpuAttention& job, int64_t begin, int64_t end, void* scratch) {
  const Header& header = job.header;
  int64_t key_heads = job.key_heads, size = int64_t(header.keys) * sums_pitch(job);
  ScratchFloats rest = {static_cast<float*>(scratch)};
  float* spare = take_spare(job, rest);
  for (int64_t task = begin; task < end; task++) {
    int64_t line = task / job.parts;
    AttentionArrays arrays(job, line / key_heads);
    float* sums = job.partial + task * size;
    memset(sums, 0, size * sizeof(float));
    for (int64_t i = task % job.parts; i < int64_t(header.tiles) * header.heads_per_key;
         i += job.parts) {
      int64_t head = line % key_heads * header.heads_per_key + i / header.tiles;
      int64_t first_row = i % header.tiles * job.cell;
      int rows = least<int64_t>(job.cell, header.queries - first_row);
      differentiate_tile({job, arrays, head, first_row, rows, spare}, sums, rest);
    }
  }
}

inline void join_key_sums(const CpuAttention& job, int64_t begin, int64_t end) {
  int64_t keys = job.header.keys, pitch = sums_pitch(job);
  while (begin < end) {
    int64_t line = begin / keys, head = line % job.key_heads;
    AttentionArrays arrays(job, line / job.key_heads);
    for (int64_t key = begin % keys; key < keys && begin < end; key++, begin++) {
      float* sums = job.partial + (line * job.parts * keys + key) * pitch;
      for (int part = 1; part < job.parts; part++) {
        for (int i = 0; i < pitch; i += lanes<float>)
          store(sums + i, load(sums + i) + load(sums + part * keys * pitch + i));
      }
      arrays.write_row(role_out, head, key, sums, job.key_size);
      arrays.write_row(role_second_out, head, key, sums + padded(job.key_size), job.value_size);
    }
  }
}

}  // namespace mk::MK_ISA
