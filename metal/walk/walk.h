// Steps through the blocks that a mask keeps. Every simdgroup looks at 32 of them at a time, and
// reads the list off a ballot. So the list is never stored, and no barrier is needed.
#pragma once

#include "metal/portable/threads.h"

namespace mk {

// Blocks start at multiples of Unit, below blocks.end(). blocks.flags(start) is not 0 for a kept
// one. Without Skips it is never asked.
template <int Unit, bool Skips>
struct Walk {
  MK_CONST uint span = simd_lanes * Unit;

  uint base, votes;
  uint current, upcoming;  // this lane's flags in this span, and in the next, fetched early

  template <typename Blocks>
  MK_INLINE void start(const thread Blocks& blocks, uint lane) thread {
    base = 0;
    if constexpr (Skips) {
      current = flags_at(blocks, lane * Unit);
      upcoming = flags_at(blocks, span + lane * Unit);
      votes = ballot(current != 0);
    }
  }

  // The next kept block's start, or the end.
  template <typename Blocks>
  MK_INLINE uint next(const thread Blocks& blocks, uint lane) thread {
    if constexpr (!Skips) {
      base += Unit;
      return min(base - Unit, blocks.end());
    }
    while (votes == 0 && base + span < blocks.end()) {
      current = upcoming;
      votes = ballot(current != 0);
      base += span;
      upcoming = flags_at(blocks, base + span + lane * Unit);
    }
    uint start = votes == 0 ? blocks.end() : base + ctz(votes) * Unit;
    votes &= votes - 1;
    return start;
  }

  // Of the block that `next` has just given.
  MK_INLINE uint flags(uint start) const thread {
    return shuffle(current, start / Unit % simd_lanes);
  }

  template <typename Blocks>
  static MK_INLINE uint flags_at(const thread Blocks& blocks, uint start) {
    return start < blocks.end() ? blocks.flags(start) : 0;
  }
};

}  // namespace mk
