// Finds whether the masks and segments leave each cell empty, mixed or full. A simdgroup takes a
// cell.
#pragma once

#include "metal/attention/arrays.h"
#include "metal/portable/wide.h"

namespace mk {
namespace attention {

// The least and the greatest of the ids from `first` to `last`.
template <typename Id>
MK_INLINE void find_range(const device Id* ids, int64_t stride, uint first, uint last, uint lane,
                          thread Id* range) {
  Id a = ids[min(first + lane, last) * stride],
     b = ids[min(first + simd_lanes + lane, last) * stride];
  range[0] = min(a, b);
  range[1] = max(a, b);
  MK_UNROLL
  for (int mask = 1; mask < simd_lanes; mask *= 2) {
    range[0] = min(range[0], shuffle_xor(range[0], mask));
    range[1] = max(range[1], shuffle_xor(range[1], mask));
  }
}

template <typename C>
MK_INLINE int classify_mask(const thread Arrays<C>& arrays, uint head, uint query, uint last_query,
                            uint key, uint last_key, uint lane) {
  constexpr uint width = C::mask_width, per_row = C::cell / width;
  constexpr uint rounds = (C::cell * per_row + simd_lanes - 1) / simd_lanes,
                 together = rounds < 8 ? rounds : 8;
  bool any_seen = false, all_plain = true;
  MK_NO_UNROLL
  for (uint first = 0; first < rounds; first += together) {
    MK_UNROLL
    for (uint i = 0; i < together; i++) {
      uint number = (first + i) * simd_lanes + lane;
      const device typename C::Mask* from =
          arrays.mask + arrays.at(role_mask, head, min(query + number / per_row, last_query),
                                  min(key + number % per_row * width, last_key + 1 - width));
      if constexpr (!C::additive && width >= 4) {
        // Four bools at a time.
        Pack<uint, width / 4> words =
            load_pack<width / 4>(reinterpret_cast<const device uint*>(from));
        MK_UNROLL
        for (uint e = 0; e < width / 4; e++) {
          any_seen |= words.values[e] != 0;
          all_plain &= words.values[e] == 0x01010101u;
        }
      } else {
        Pack<typename C::Mask, width> entries = load_pack<width>(from);
        MK_UNROLL
        for (uint e = 0; e < width; e++) {
          any_seen |= arrays.bias_of(entries.values[e]) != minus_infinity();
          all_plain &= arrays.bias_of(entries.values[e]) == 0.0f;
        }
      }
    }
  }
  return ballot(any_seen) == 0 ? cell_empty : ballot(!all_plain) == 0 ? cell_full : cell_mixed;
}

template <typename C>
MK_INLINE void classify(MK_ATTENTION_ARGUMENTS) {
  Arrays<C> arrays = MK_ATTENTION_ARRAYS;
  constant Header& header = params.header;
  uint lane = position.index % simd_lanes;
  int64_t number = (header.first_group + position.group) * (C::threads / simd_lanes) +
                   position.index / simd_lanes;
  int64_t per_line = int64_t(header.cell_rows) * header.cell_columns;
  uint line = uint(number / per_line), place = uint(number - line * per_line);
  if (line >= header.lines) return;
  arrays.select(line / header.cell_heads);
  uint head = line % header.cell_heads;
  uint query = place / header.cell_columns * C::cell, key = place % header.cell_columns * C::cell;
  uint last_query = min(query + C::cell, header.queries) - 1;
  uint last_key = min(key + C::cell, header.keys) - 1;

  // One row of cells stands for all queries, if no array tells them apart.
  int cell = header.cell_rows > 1 &&
                     cell_of_band(arrays.band(), query, last_query, key, last_key) == cell_empty
                 ? cell_empty
                 : cell_full;
  if (C::has_block_mask && !arrays.keeps_block(head, query, key)) cell = cell_empty;
  if constexpr (C::has_segments) {
    typename C::Segment ours[2], theirs[2];
    find_range(arrays.query_segments, header.strides[role_query_segments].row, query, last_query,
               lane, ours);
    find_range(arrays.key_segments, header.strides[role_key_segments].column, key, last_key, lane,
               theirs);
    cell = min(cell, cell_of_segments(ours[0], ours[1], theirs[0], theirs[1]));
  }
  if constexpr (C::has_mask) {
    if (cell != cell_empty)
      cell = min(cell, classify_mask(arrays, head, query, last_query, key, last_key, lane));
  }
  if (lane == 0) out[number] = uint8_t(cell);
}

}  // namespace attention
}  // namespace mk
