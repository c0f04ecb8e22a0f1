// From the products of queries and keys to the softmax's weights.
#pragma once

#include "metal/attention/row_mask.h"
#include "metal/attention/tiles.h"
#include "metal/portable/math.h"

namespace mk {
namespace attention {

MK_CONST float log2_e = 1.44269504f;

// With C::plain, scores stay as the products that they are, and a reference that they are weighed
// against is in powers of 2. A weight then takes two instructions.
template <typename C>
struct Scores {
  using Math = MathFor<typename C::T>;
  using Tile = typename Side<C, 0>::Scores;
  MK_CONST int own_rows = C::rows > 8 ? 2 : 1;  // that a thread has

  static MK_INLINE float as_reference(float score, float scale) {
    return C::plain ? score * (scale * log2_e) : score;
  }
  static MK_INLINE float from_logarithm(float logarithm) {
    return C::plain ? logarithm * log2_e : logarithm;
  }
  static MK_INLINE float to_logarithm(float reference) {
    return C::plain ? reference * 0.69314718f : reference;
  }

  static MK_INLINE float weight(float score, float reference, float scale) {
    return C::plain ? Math::exp2(fma(score, scale * log2_e, -reference))
                    : Math::exp(score - reference);
  }
  static MK_INLINE float ratio(float reference, float other) {
    return C::plain ? Math::exp2(reference - other) : Math::exp(reference - other);
  }

  // Scales, caps and masks the products. The backward pass gets the cap's derivative.
  template <typename Operands>
  static MK_INLINE void finish(const thread Operands& tiles, thread Tile& scores,
                               thread Tile& cap_slopes) {
    constant Header& header = tiles.schedule.arrays.header();
    MK_UNROLL
    for (int i = 0; i < 4 * Tile::tiles && !C::plain; i++) {
      thread float& score = scores.sums[0][i / 4][i % 4];
      score *= C::has_softcap ? header.scale / header.softcap : header.scale;
      if constexpr (C::has_softcap) {
        float capped = Math::tanh(score);
        if (C::backward) cap_slopes.sums[0][i / 4][i % 4] = 1.0f - capped * capped;
        score = capped * header.softcap;
      }
    }
    Step step = tiles.step();
    if (!(step.flags & mixed_for_team)) return;
    const thread Schedule<C>& schedule = tiles.schedule;
    MK_UNROLL
    for (int h = 0; h < own_rows; h++) {
      uint row = schedule.last_row(schedule.first_row + tiles.row() + 8 * h + 1) / C::packed_heads;
      RowMask<C> mask;
      mask.start(schedule, step.head, row, step.first_column + fragment_column(tiles.lane()));
      MK_UNROLL
      for (int i = 0; i < 2 * Tile::tiles; i++) {
        thread float& score = scores.sums[0][i / 2][2 * h + i % 2];
        score = mask.applied(schedule, score, i / 2 * 8 + i % 2);
      }
    }
  }
};

}  // namespace attention
}  // namespace mk
