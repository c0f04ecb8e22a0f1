// A tile of queries on the CPU. Each lane has a query, so keys and values are multiplied as they
// lie, and the softmax never goes across lanes.
#pragma once

#include "csrc/attention/cpu_cache.h"
#include "csrc/attention/cpu_product.h"

namespace mk::MK_ISA {

inline float* take_spare(const CpuAttention& job, ScratchFloats& scratch) {
  return scratch.take(tile_rows, padded(job.key_size) + padded(job.value_size) + tile_rows);
}

struct QueryTile {
  const CpuAttention& job;
  const AttentionArrays& arrays;
  int64_t first_head, first_row;
  int rows;
  float* spare;  // for a product's rounded operands

  int span() const { return padded(rows); }
  int query(int row) const { return (first_row + row) / job.packed_heads; }
  int64_t head(int row) const { return first_head + (first_row + row) % job.packed_heads; }
  int64_t key_head() const { return first_head / job.header.heads_per_key; }
  static int pitch_of(int size) { return padded(size) + 16; }

  // The tile's rows of an array: as they are, and with a row for each value.
  void read(Role role, int size, float* by_query, float* by_value) const {
    int pitch = pitch_of(size);
    for (int row = 0; row < rows; row++)
      arrays.read_rows(role, head(row), query(row), 1, size, by_query + row * pitch, pitch);
    memset(by_query + rows * pitch, 0, (span() - rows) * pitch * sizeof(float));
    visit_transpose(by_query, pitch, span(), padded(size), [&](int value, int row, Vec<float> v) {
      store(by_value + value * tile_pitch + row, v);
    });
  }

  void read_columns(Role role, int first, int count, float* to) const {
    CachedCell cell = {job, arrays, key_head(), query(0), first, count};
    cell.read(role, to, pitch_of(cell.size(role)));
  }

  // The way back from `read`, with a factor for each query.
  void write(const float* by_value, int size, const float* factors, float* by_query) const {
    int pitch = pitch_of(size);
    visit_transpose(by_value, tile_pitch, padded(size), span(),
                    [&](int row, int value, Vec<float> v) {
                      store(by_query + row * pitch + value, v * factors[row]);
                    });
    for (int row = 0; row < rows; row++)
      arrays.write_row(role_out, head(row), query(row), by_query + row * pitch, size);
  }

  // Calls visit(first key, count, whether some are hidden) for the cells that are not empty.
  template <typename Visit>
  MK_INLINE void walk(Visit visit) const {
    int64_t key, end;
    int first = query(0), last = query(rows - 1);
    for (arrays.find_keys(first, last, key, end); key < end; key += job.cell) {
      int count = least<int64_t>(job.cell, end - key);
      if (int cell = arrays.cell(first_head, first, last, key, count); cell != cell_empty)
        visit(key, count, cell == cell_mixed);
    }
  }

  void run(const FloatProduct& product) const {
    job.elements[role_q] == Element::bf16 ? run_in_bfloat16(product, spare) : product.run();
  }

  // to[key][query] = the products of `count` rows with the tile's, which are by value.
  void multiply(const float* columns, int size, int count, const float* by_value, float factor,
                float* to) const {
    run({columns,
         pitch_of(size),
         1,
         {by_value, tile_pitch},
         to,
         tile_pitch,
         count,
         span(),
         size,
         factor});
  }

  // sums[value][query] += the `count` rows, with the weights[key][query].
  void add_weighted(const float* columns, int size, int count, const float* weights, float* sums,
                    const float* keeps = nullptr) const {
    run({columns,
         1,
         pitch_of(size),
         {weights, tile_pitch},
         sums,
         tile_pitch,
         size,
         span(),
         count,
         1,
         true,
         keeps});
  }

  // sums[key][value] += the tile's rows, with the weights[key][query].
  void add_to_columns(const float* by_query, int size, int count, const float* weights,
                      float factor, float* sums, int pitch) const {
    run({weights,
         tile_pitch,
         1,
         {by_query, pitch_of(size)},
         sums,
         pitch,
         count,
         padded(size),
         rows,
         factor,
         true});
  }

  // Turns products into scores. `slopes`, if given, are multiplied by the cap's derivative.
  void finish_scores(int key, int count, bool is_mixed, float* scores, float* slopes,
                     float* biases) const {
    for (int j = 0; job.header.softcap && j < count; j++) {
      for (int i = j * tile_pitch, end = i + span(); i < end; i += lanes<float>) {
        Vec<float> capped = VectorMath::tanh(load(scores + i));
        store(scores + i, capped * job.header.softcap);
        if (slopes)
          store(slopes + i, load(slopes + i) * (1 - capped * capped) * job.header.softcap);
      }
    }
    if (!is_mixed) return;
    memset(biases, 0, span() * tile_pitch * sizeof(float));
    for (int row = 0; row < rows; row++)
      arrays.read_biases(head(row), query(row), key, count, biases + row * tile_pitch);
    visit_transpose(biases, tile_pitch, span(), padded(count),
                    [&](int j, int row, Vec<float> bias) {
                      float* at = scores + j * tile_pitch + row;
                      if (j < count) store(at, with_bias(load(at), bias));
                    });
  }
};

}  // namespace mk::MK_ISA
