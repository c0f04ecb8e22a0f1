// Which part of the scores a threadgroup has.
//
// It keeps C::rows rows, and steps along the columns, C::step at a time. Rows are queries and
// columns are keys, except with C::rows_are_keys, where the steps also go through the heads that
// share those keys. With few queries, the rows are each query's C::packed_heads heads, so that one
// read of a key serves them all. The simdgroups of a team multiply together, and skip a step
// together. With C::listed, the rows belong to one query, and the columns are its list of keys.
#pragma once

#include "metal/attention/arrays.h"
#include "metal/walk/walk.h"

namespace mk {
namespace attention {

// A step's flags.
enum Flag { kept_by_any = 1, kept_by_team = 2, mixed_for_team = 4 };

struct Step {
  uint head, first_column, flags;
};

template <typename C>
struct Schedule {
  MK_CONST int teams = C::rows / C::team_rows;

  Arrays<C> arrays;
  uint first_head, key_head;  // of the queries, and of the keys
  uint first_row, team;
  uint part;  // of the output's columns, if registers cannot hold them all
  uint split, first_step, steps_per_head;

  MK_INLINE void start(Position position) thread {
    constant Header& header = arrays.header();
    uint group = uint(header.first_group) + position.group;
    part = group % C::parts;
    group /= C::parts;
    uint first_line = group / (header.bunch * header.tiles) * header.bunch;
    uint width = min(header.bunch, header.lines - first_line);
    group -= first_line * header.tiles;
    // Under a causal mask, the tiles with the most steps go first.
    uint tile = C::rows_are_keys ? group / width : header.tiles - 1 - group / width;
    uint line = first_line + group % width;
    uint heads_per_line = C::rows_are_keys ? header.heads_per_key : C::packed_heads;
    uint lines_per_item = header.heads / heads_per_line;
    first_head = line % lines_per_item * heads_per_line;
    key_head = first_head / header.heads_per_key;
    constexpr uint per_query = ceil_div(C::packed_heads, C::rows);
    first_row = C::listed ? tile / per_query * C::packed_heads + tile % per_query * C::rows
                          : tile * C::rows;
    team = position.index / (C::threads / teams);
    arrays.select(line / lines_per_item);

    Band band = arrays.band();
    int first = int(first_row / C::packed_heads) + (C::rows_are_keys ? -band.most : band.least);
    int end = int(last_row(first_row + C::rows) / C::packed_heads) + 1 +
              (C::rows_are_keys ? -band.least : band.most);
    first = C::listed ? 0 : max(first, 0);
    end = C::listed ? int(columns()) : min(end, int(columns()));
    split = 0;
    if constexpr (C::split) {
      // The innermost batch dimension counts the splits.
      split = line / lines_per_item % uint(arrays.params->dims[0].extent);
      first = first / C::step * C::step + split * header.split_keys;
      end = min(end, first + int(header.split_keys));
    }
    first_step = first / C::step;
    steps_per_head = end > first ? (end - 1) / C::step + 1 - first_step : 0;
  }

  MK_INLINE uint rows() const thread {
    if (C::listed) return (first_row / C::packed_heads + 1) * C::packed_heads;
    return C::rows_are_keys ? arrays.header().keys : arrays.header().queries * C::packed_heads;
  }
  MK_INLINE uint columns() const thread {
    return C::rows_are_keys ? arrays.header().queries : arrays.header().columns;
  }
  MK_INLINE uint last_row(uint end) const thread { return min(end, rows()) - 1; }

  // One that is not below the count of keys is none.
  MK_INLINE uint key_of(uint column) const thread {
    if constexpr (C::listed) {
      if (columns() == 0) return ~0u;
      uint key = uint(arrays.indices[arrays.at(role_indices, 0, first_row / C::packed_heads,
                                               min(column, columns() - 1))]);
      return column < columns() ? key : ~0u;
    }
    return column;
  }

  // After the last step, its flags are 0.
  MK_INLINE Step next_step(thread Walk<1, true>& walk, uint lane) const thread {
    uint number = walk.next(*this, lane), kept = walk.flags(number);
    Step step = step_at(number);
    step.flags = number < end() ? kept : 0;
    return step;
  }

  // The rest is for a Walk, which counts steps.
  MK_INLINE uint end() const thread {
    return steps_per_head * (C::rows_are_keys ? arrays.header().heads_per_key : 1);
  }

  MK_INLINE Step step_at(uint number) const thread {
    uint head = C::rows_are_keys && C::grouped ? number / max(steps_per_head, 1u) : 0;
    return {first_head + head, (first_step + number - head * steps_per_head) * C::step, 0};
  }

  MK_INLINE uint flags(uint number) const thread {
    Step step = step_at(number);
    uint flags = 0;
    MK_UNROLL
    for (uint t = 0; t < teams; t++) {
      int cell = cell_of(first_row + t * C::team_rows, step);
      if (cell != cell_empty) flags |= kept_by_any | (t == team ? kept_by_team : 0);
      if (cell == cell_mixed && t == team) flags |= mixed_for_team;
    }
    return flags;
  }

  MK_INLINE int cell_of(uint row, Step step) const thread {
    if (row >= rows()) return cell_empty;
    if (C::listed) return cell_mixed;
    uint first = row / C::packed_heads, last = last_row(row + C::team_rows) / C::packed_heads;
    uint column = step.first_column, last_column = column + C::step - 1;
    int cell = C::rows_are_keys ? cell_of_band(arrays.band(), column, last_column, first, last)
                                : cell_of_band(arrays.band(), first, last, column, last_column);
    if (last_column >= columns()) cell = min(cell, int(cell_mixed));
    if constexpr (C::has_cells) {
      uint query = C::rows_are_keys ? column : first, key = C::rows_are_keys ? first : column;
      cell =
          min(cell,
              int(arrays.cells[arrays.at(role_cells, step.head, query / C::cell, key / C::cell)]));
    }
    return cell;
  }
};

}  // namespace attention
}  // namespace mk
