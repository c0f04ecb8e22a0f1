// What all restrictions together add to one row's scores, in a step whose cell is mixed.
#pragma once

#include "metal/attention/schedule.h"
#include "metal/portable/wide.h"

namespace mk {
namespace attention {

template <typename C>
struct RowMask {
  using Stride = typename C::Stride;

  uint own_head, own_row, first_column, last_column;
  // The band leaves `span` columns, from this far past the first column on.
  int first_seen;
  uint span;
  typename C::Segment own_id;
  const device typename C::Segment* ids;
  const device typename C::Mask* entries;
  Stride id_stride, entry_stride;

  // A row is a query, or with C::rows_are_keys, a key.
  MK_INLINE void start(const thread Schedule<C>& schedule, uint head, uint row,
                       uint column) thread {
    constexpr bool of_keys = C::rows_are_keys;
    const thread Arrays<C>& arrays = schedule.arrays;
    constant Strides* strides = arrays.header().strides;
    Band band = arrays.band();
    own_head = head, own_row = row;
    first_column = column, last_column = schedule.columns() - 1;
    int first = int(row) + (of_keys ? -band.most : band.least);
    int last = min(int(row) + (of_keys ? -band.least : band.most), int(last_column));
    first_seen = first - int(column), span = uint(max(last + 1 - first, 0));
    uint query = of_keys ? 0 : row, key = of_keys ? row : 0;
    if constexpr (C::has_segments) {
      auto of_query = arrays.query_segments + arrays.at(role_query_segments, 0, query, 0);
      auto of_key = arrays.key_segments + arrays.at(role_key_segments, 0, 0, key);
      own_id = of_keys ? *of_key : *of_query;
      ids = of_keys ? of_query : of_key;
      id_stride =
          Stride(of_keys ? strides[role_query_segments].row : strides[role_key_segments].column);
    }
    if constexpr (C::has_mask) {
      entries = as_base(arrays.mask + arrays.at(role_mask, head, query, key));
      entry_stride = Stride(of_keys ? strides[role_mask].row : strides[role_mask].column);
    }
  }

  // For the column that lies `offset` past the first. A hidden score becomes -inf, even from NaN.
  MK_INLINE float applied(const thread Schedule<C>& schedule, float score,
                          int offset) const thread {
    const thread Arrays<C>& arrays = schedule.arrays;
    bool seen = uint(offset - first_seen) < span;
    int64_t column = min(first_column + offset, last_column);
    if constexpr (C::listed) {
      uint key = schedule.key_of(first_column + offset), keys = arrays.header().keys;
      column = min(key, keys - 1);
      seen = key < keys && in_band(arrays.band(), own_row, int(column));
      if (C::has_block_mask) seen &= arrays.keeps_block(own_head, own_row, uint(column));
    }
    if constexpr (C::has_segments) seen &= ids[column * id_stride] == own_id;
    if constexpr (C::has_mask) {
      float bias = arrays.bias_of(entries[column * entry_stride]);
      seen &= bias != minus_infinity();
      if (C::additive) score += bias;
    }
    return seen ? score : minus_infinity();
  }
};

}  // namespace attention
}  // namespace mk
