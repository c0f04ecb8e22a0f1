// The gradients of attention, from scores that are computed again. One launch keeps queries and
// sums their gradients, and one keeps keys and sums theirs and their values'. So nothing is added
// atomically.
#pragma once

#include "metal/attention/scores.h"

namespace mk {
namespace attention {

template <typename C>
MK_INLINE void backward(MK_ATTENTION_ARGUMENTS) {
  using Rule = Scores<C>;
  Tiles<C> tiles = {{MK_ATTENTION_ARRAYS}};
  const thread Arrays<C>& arrays = tiles.schedule.arrays;
  tiles.start(memory, position);
  // The gradient of the rows of each side. Only keys have one for the second.
  typename Side<C, 0>::Sums first;
  typename Side<C, 1>::Sums second;
  first.clear();
  second.clear();
  float own[2][2];  // the lse and the delta of this thread's two queries
  MK_UNROLL
  for (int h = 0; h < 2 && !C::rows_are_keys; h++) {
    uint head = tiles.schedule.first_head;
    uint query = tiles.schedule.last_row(tiles.schedule.first_row + tiles.row() + 8 * h + 1);
    own[0][h] = arrays.lse[arrays.at(role_lse, head, query, 0)];
    own[1][h] = arrays.delta[arrays.at(role_delta, head, query, 0)];
  }

  while (tiles.next()) {
    if (tiles.team_skips()) continue;
    // Each product runs on the matrix units while the arithmetic after it is done.
    typename Side<C, 0>::Scores weights, cap_slopes;
    typename Side<C, 1>::Scores slopes;
    tiles.template multiply<0>(weights);
    tiles.template multiply<1>(slopes);
    weights.template wait<1>();
    Rule::finish(tiles, weights, cap_slopes);
    const threadgroup float* statistics =
        tiles.statistics(tiles.stage) + fragment_column(tiles.lane());
    MK_UNROLL
    for (int j = 0; j < C::step / 8; j++) {
      if (C::rows_are_keys) read_wide<2>(statistics + 8 * j, own[0]);
      MK_UNROLL
      for (int e = 0; e < 4; e++) {
        // The lse of a query that sees nothing is -inf, as its scores are.
        float reference =
            max(Rule::from_logarithm(own[0][C::rows_are_keys ? e % 2 : e / 2]), -0x1.fffffep127f);
        weights.sums[0][j][e] = Rule::weight(weights.sums[0][j][e], reference, params.header.scale);
      }
    }
    auto of_values = weights.as_operand();
    if (C::rows_are_keys) tiles.template add_weighted<1>(second, of_values);
    slopes.template wait<C::rows_are_keys>();
    MK_UNROLL
    for (int j = 0; j < C::step / 8; j++) {
      if (C::rows_are_keys) read_wide<2>(statistics + C::step + 8 * j, own[1]);
      MK_UNROLL
      for (int e = 0; e < 4; e++) {
        thread float& slope = slopes.sums[0][j][e];
        slope = (slope - own[1][C::rows_are_keys ? e % 2 : e / 2]) * weights.sums[0][j][e];
        if (C::has_softcap) slope *= cap_slopes.sums[0][j][e];
      }
    }
    auto of_rows = slopes.as_operand();
    tiles.template add_weighted<0>(first, of_rows);
    first.template wait<0>();
    if (C::rows_are_keys) second.template wait<0>();
  }
  tiles.template store<0>(first, params.header.scale, role_out, arrays.out);
  if (C::rows_are_keys) tiles.template store<1>(second, 1.0f, role_second_out, arrays.second_out);
}

}  // namespace attention
}  // namespace mk
