// Attention that stores no scores: a softmax that follows each row's peak as the keys pass by, as
// in Dao, "FlashAttention-2" (2023). Only the steps that the masks keep are loaded.
#pragma once

#include "metal/attention/register_tiles.h"
#include "metal/attention/scores.h"

namespace mk {
namespace attention {

template <typename C, typename Sums>
struct OnlineSoftmax {
  using Rule = Scores<C>;

  // Of this thread's two rows. Totals are of its own columns.
  float peaks[2], totals[2], shrinks[2];

  MK_INLINE void start() thread {
    peaks[0] = peaks[1] = minus_infinity();
    totals[0] = totals[1] = 0.0f;
    shrinks[1] = 1.0f;
  }

  // Turns a step's products into weights.
  template <typename Operands>
  MK_INLINE void weigh(const thread Operands& tiles, thread typename Rule::Tile& scores) thread {
    float scale = tiles.schedule.arrays.header().scale;
    Rule::finish(tiles, scores, scores);
    MK_UNROLL
    for (int h = 0; h < Rule::own_rows; h++) {
      float peak = max(peaks[h], Rule::as_reference(scores.largest_of_line(h), scale));
      float reference = peak == minus_infinity() ? 0.0f : peak;
      MK_UNROLL
      for (int i = 0; i < 2 * Rule::Tile::tiles; i++) {
        thread float& score = scores.sums[0][i / 2][2 * h + i % 2];
        score = Rule::weight(score, reference, scale);
      }
      shrinks[h] = Rule::ratio(peaks[h], reference);
      totals[h] = fma(totals[h], shrinks[h], scores.own_sum_of_line(h));
      peaks[h] = peak;
    }
  }

  // Brings the sums so far to the scale of the last weights. After the first steps, a peak seldom
  // moves.
  MK_INLINE void rescale(thread Sums& sums) const thread {
    if (ballot(shrinks[0] != 1.0f || shrinks[1] != 1.0f) == 0) return;
    sums.template wait<0>();
    sums.scale_line(0, shrinks[0]);
    sums.scale_line(1, shrinks[1]);
  }

  // Divides a row's sums by its total, with a sink's share in that, and returns the total's log.
  MK_INLINE float finish(int h, float sink, thread Sums& sums) const thread {
    float total = Sums::sum_over_line(totals[h]), peak = Rule::to_logarithm(peaks[h]),
          shrink = 1.0f;
    if (C::has_sinks && sink != minus_infinity()) {
      float top = max(peak, sink);
      shrink = ScalarMath::exp(peak - top);
      total = fma(total, shrink, ScalarMath::exp(sink - top));
      peak = top;
    }
    sums.scale_line(h, total == 0.0f ? 0.0f : shrink / total);
    return peak + ScalarMath::log(total);
  }
};

template <typename C>
MK_INLINE void forward(MK_ATTENTION_ARGUMENTS) {
  using Operands = typename Either<C::in_registers, RegisterTiles<C>, Tiles<C> >::Type;
  Operands tiles = {{MK_ATTENTION_ARRAYS}};
  const thread Schedule<C>& schedule = tiles.schedule;
  const thread Arrays<C>& arrays = tiles.schedule.arrays;
  tiles.start(memory, position);
  typename Operands::Sums sums;
  OnlineSoftmax<C, typename Operands::Sums> softmax;
  tiles.clear(sums);
  softmax.start();

  // With C::lag, the matrix units add one step's values while the next step's weights are found.
  typename Side<C, 0>::Scores scores;
  decltype(tiles.as_weights(scores)) weights;
  for (bool pending = false, more = true; more;) {
    more = tiles.next();
    bool works = more && !tiles.team_skips();
    if (pending && works) {
      tiles.template multiply<0>(scores);
      tiles.template add_weighted<1, 1>(sums, weights);
      scores.template wait<1>();
      softmax.weigh(tiles, scores);
      // In this order, the branch keeps the compiler from waiting before it finds the weights.
      scores.template wait<1>();
      softmax.rescale(sums);
      sums.template wait<0>();
      weights = tiles.as_weights(scores);
    } else if (works) {
      // Otherwise the last step's scores keep their registers, which the weights need.
      if (C::wgmma && C::lag == 0) scores.clear();
      tiles.template multiply<0>(scores);
      scores.template wait<0>();
      softmax.weigh(tiles, scores);
      softmax.rescale(sums);
      weights = tiles.as_weights(scores);
    }
    if (C::lag > 0 ? pending && !works : works) {
      tiles.template add_weighted<1, C::lag>(sums, weights);
      sums.template wait<0>();
    }
    pending = C::lag > 0 && works;
  }

  MK_UNROLL
  for (int h = 0; h < Scores<C>::own_rows; h++) {
    uint row = schedule.first_row + tiles.row() + 8 * h;
    uint head = schedule.first_head + row % C::packed_heads;
    float sink = minus_infinity();
    if (C::has_sinks && schedule.split == 0)
      sink = float(arrays.sinks[arrays.at(role_sinks, head, 0, 0)]);
    float logarithm = softmax.finish(h, sink, sums);
    if (C::writes_lse && row < schedule.rows() && schedule.part == 0 &&
        fragment_column(tiles.lane()) == 0)
      arrays.second_out[arrays.at(role_second_out, head, row / C::packed_heads, 0)] =
          typename C::SecondOut(logarithm);
  }
  tiles.template store<1>(sums, 1.0f, role_out, arrays.out);
}

}  // namespace attention
}  // namespace mk
