// An attention problem, as the kernels on the GPU and on the CPU see it.
#pragma once

#include "metal/portable/language.h"

namespace mk {
namespace attention {

// Every array is seen as (batch axes, heads, rows, columns).
enum Role {
  role_q,
  role_k,
  role_v,
  role_mask,
  role_block_mask,
  role_query_segments,  // a row for each query
  role_key_segments,    // a column for each key
  role_sinks,
  role_indices,  // for each query, a list of the keys that it sees
  // With these, k and v are the words of mx.quantize's affine format.
  role_k_scales,
  role_k_biases,
  role_v_scales,
  role_v_biases,
  // For the gradients: the result's cotangent, and for each query, the log of its softmax's sum and
  // what the softmax's derivative subtracts.
  role_cotangent,
  role_lse,
  role_delta,
  role_cells,  // a Cell for each square of queries by keys
  // The result and its lse, or the gradient of q, or those of k and v.
  role_out,
  role_second_out,
  roles
};

MK_CONST int largest_head = 576;

// What a set of queries sees of a set of keys. The lesser of two is what both together allow.
enum Cell { cell_empty, cell_mixed, cell_full };

// From the least and the greatest segment of some queries, and of some keys.
MK_INLINE int cell_of_segments(int32_t least, int32_t most, int32_t keys_least, int32_t keys_most) {
  if (most < keys_least || keys_most < least) return cell_empty;
  return least == keys_most && most == keys_least ? cell_full : cell_mixed;
}

// In elements. They are 0 along an axis that is broadcast.
struct Strides {
  int64_t head, row, column;
};

struct BatchDim {
  int64_t extent;
  int64_t strides[roles];
};

// What the causal mask and the window leave: key - query is from `least` to `most`.
struct Band {
  int32_t least, most;
};

MK_INLINE bool in_band(Band band, int32_t query, int32_t key) {
  return key - query >= band.least && key - query <= band.most;
}

// The bounds are inclusive.
MK_INLINE int cell_of_band(Band band, int32_t first_query, int32_t last_query, int32_t first_key,
                           int32_t last_key) {
  if (first_key - last_query > band.most || last_key - first_query < band.least) return cell_empty;
  return in_band(band, first_query, last_key) && in_band(band, last_query, first_key) ? cell_full
                                                                                      : cell_mixed;
}

struct Header {
  Strides strides[roles];
  int64_t first_group;
  uint32_t queries, keys;
  uint32_t columns, unused;       // the keys, or the entries of each list of them
  uint32_t heads, heads_per_key;  // of the queries, and those that share a head of the keys
  Band band;
  float scale, softcap;
  // An additive mask hides a key with the least finite value of its dtype, or with -inf.
  float hidden;
  // A line is one head of one item of the batch. Lines go in bunches that fit the cache.
  uint32_t lines, bunch, tiles;
  uint32_t split_keys;  // if the keys are split over threadgroups
  uint32_t cell_heads, cell_rows, cell_columns;
};

// The batch dimensions, innermost first.
template <int Rank>
struct Params {
  Header header;
  BatchDim dims[Rank];
};

template <>
struct Params<0> {
  Header header;
};

struct MergeParams {
  int64_t rows, first_group;
  uint32_t queries, heads, splits, unused;
};

}  // namespace attention
}  // namespace mk
