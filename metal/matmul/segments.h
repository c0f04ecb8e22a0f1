// Cuts the rows of a batch into segments: runs of at most C::longest rows with the same index.
// One threadgroup does it, and each of its threads takes some neighbouring rows.
#pragma once

#include "metal/matmul/params.h"
#include "metal/portable/threads.h"

namespace mk {
namespace matmul {

// Writes the count of segments, the first row of each, and then the count of rows.
template <typename C>
MK_INLINE void find_segments(const device typename C::Index* indices, device uint* segments,
                             constant SegmentParams& params, threadgroup float* memory,
                             Position position) {
  threadgroup uint* run_starts = reinterpret_cast<threadgroup uint*>(memory);
  threadgroup uint* counts = run_starts + C::threads;
  uint rows = uint(params.rows), each = (rows + C::threads - 1) / C::threads;
  uint first = min(position.index * each, rows), end = min(first + each, rows);
  uint run_start = 0, slot = 0;
  // The first pass finds where runs start, the second counts segments, and the third lists them.
  MK_UNROLL
  for (int pass = 0; pass < 3; pass++) {
    uint start = run_start;
    for (uint row = first; row < end; row++) {
      int64_t at = row * params.stride;
      if (row > 0 && indices[at] != indices[at - params.stride]) start = row;
      if (pass == 0 || (row - start) % C::longest != 0) continue;
      if (pass == 2) segments[1 + slot] = row;
      slot++;
    }
    if (pass == 2) break;
    (pass == 0 ? run_starts : counts)[position.index] = pass == 0 ? start : slot;
    barrier();
    slot = 0;
    for (uint i = 0; i < position.index; i++) {
      if (pass == 0) run_start = max(run_start, run_starts[i]);
      if (pass == 1) slot += counts[i];
    }
  }
  if (position.index + 1 < C::threads) return;
  segments[0] = slot;
  segments[1 + slot] = rows;
}

}  // namespace matmul
}  // namespace mk
