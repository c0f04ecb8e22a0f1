// An attention call with its layouts, for the GPU and the CPU alike.
#pragma once

#include <array>

#include "csrc/quantized/format.h"
#include "csrc/runtime/view.h"
#include "metal/attention/params.h"

namespace mk::attention {

// The side of a cell, unless a block mask's blocks are smaller.
constexpr int usual_cell = 64;

struct Settings {
  float scale;
  float softcap = 0;  // or none
  int window = 0;     // or none
  int block = usual_cell;
  int leading = 0;  // the axes that vmap has put in front of every input
  bool causal = false;
  bool with_lse = false;
  quantized::Format key_format, value_format;
  // Where each array is among the inputs, or -1.
  std::array<int8_t, roles> inputs;

  bool has(Role role) const { return inputs[role] >= 0; }
  bool is_backward() const { return has(role_cotangent); }
  bool is_packed() const { return bool(key_format); }
  bool is_dense() const { return !is_packed() && !has(role_indices); }
  const char* op() const {
    return is_packed() ? "quantized_scaled_dot_product_attention" : "scaled_dot_product_attention";
  }
  // From the last axis of v.
  int value_size(int stored) const {
    return is_packed() ? stored * 32ll / value_format.bits : stored;
  }
};

// An input's extents or strides along (leading axes, batch, heads, rows, columns), with `absent`
// for the axes that it lacks.
template <typename List>
List in_full(const List& own, Role role, int leading, int absent) {
  List full(own.begin(), own.begin() + leading);
  full.resize(leading + 4, absent);
  int end = role == role_sinks ? 2 : role == role_lse || role == role_delta ? 3 : 4;
  std::copy_backward(own.begin() + leading, own.end(), full.begin() + leading + end);
  if (role == role_indices) std::swap(full[leading], full[leading + 1]);
  if (role == role_query_segments || role == role_key_segments) {
    std::swap(full[leading], full[leading + 2]);
    if (role == role_query_segments) std::swap(full[leading + 2], full[leading + 3]);
  }
  return full;
}

// Models put heads beside each other next, so that is how results lie in memory.
mx::Strides by_query_then_head(const mx::Shape& shape);

struct Operand {
  int input = -1;
  Element element;
  int misalignment = 0;
  Strides strides = {};
};

struct Problem {
  Settings settings;
  int64_t heads, key_heads, queries, keys;
  int key_size, value_size;
  int64_t columns;  // the keys, or the entries of each query's list
  std::array<Operand, roles> operands;
  mx::SmallVector<BatchDim, 2> batch;  // innermost first, with every axis that is longer than 1
  Band band;

  bool has(Role role) const { return operands[role].input >= 0; }
  const Strides& strides(Role role) const { return operands[role].strides; }
  Element element() const { return operands[role_q].element; }
  int heads_per_key() const { return heads / key_heads; }
  int64_t batch_count() const;
  bool is_additive() const {
    return has(role_mask) && operands[role_mask].element != Element::boolean;
  }
  bool is_listed() const { return has(role_indices); }
  // The most keys that one query sees, by its list or by the band alone.
  int64_t band_width() const {
    return is_listed() ? columns : std::min<int64_t>(keys, int64_t(band.most) - band.least + 1);
  }
  // The heads whose few queries go together as rows, so that each key is read once for all of them.
  int packed_heads() const {
    bool see_alike = strides(role_mask).head == 0 && strides(role_block_mask).head == 0;
    return (queries <= cell() || is_listed()) && see_alike ? heads_per_key() : 1;
  }
  // The rows that share their columns, and the tiles of this many rows in a line.
  int64_t rows_together() const { return (is_listed() ? 1 : queries) * packed_heads(); }
  int64_t tiles(int rows) const {
    return (is_listed() ? queries : 1) * ceil_div(rows_together(), rows);
  }
  Header header() const;
  // The most neighbours in a row of an array that load as one aligned vector.
  int vector_width(Role role) const;

  // Cells are found once for all the heads, items and queries that no array tells apart.
  bool has_cells() const {
    return !is_listed() && (has(role_mask) || has(role_block_mask) || has(role_key_segments));
  }
  int cell() const {
    return has(role_block_mask) && has_cells() ? std::min(settings.block, usual_cell) : usual_cell;
  }
  // The problem of finding them, whose lines are those that differ.
  Problem of_cells() const;
  int64_t cell_count() const;

  // Gives an output the strides of a new array with these heads, rows and columns. One of a single
  // column is an lse, and row-major.
  void lay_out(Role role, int64_t heads, int64_t rows, int64_t columns);
};

Problem make_problem(const Settings& settings, const Views& inputs);

// The leading axes and the batch axis of all inputs together.
mx::Shape batch_of(const Settings& settings, const std::vector<mx::Shape>& shapes);

}  // namespace mk::attention
