// Adds windowed frames into a signal. Each sample gathers its frames in order, so the sum is the
// same on every run.
#pragma once

#include "fft/params.h"
#include "portable/threads.h"

namespace mk {
namespace fft {

template <typename C>
struct OverlapSum {
  const device float* frames;  // of the row, from frame 0
  const device float* window;
  constant Overlap* shape;
  float totals[C::parts];
  float envelope;

  // Adds what the frames have at a position in the padded signal.
  MK_INLINE void add(int position, int64_t row_start) thread {
    position -= shape->window.start;
    if (position < 0) return;
    int frame = min(int(uint(position) / uint(shape->hop)), shape->frames - 1);
    int at = position - frame * shape->hop;
    for (; frame >= 0 && at < shape->window.count; frame--, at += shape->hop) {
      float weight = C::windowed ? window[at * shape->window.stride] : 1.0f;
      int64_t index = (row_start + frame) * shape->n + shape->window.start + at;
      MK_UNROLL
      for (int part = 0; part < C::parts; part++)
        totals[part] += weight * frames[C::parts * index + part];
      envelope += weight * weight;
      if (shape->hop >= shape->window.count) break;
    }
  }
};

// With padding, this is the gradient of framing: a sample also gets what its copies in the pads do.
template <typename C>
MK_INLINE void overlap_add(const device float* frames, const device float* window,
                           device typename C::Out* out, constant OverlapParams& params,
                           threadgroup float*, Position position) {
  constant Overlap& shape = params.shape;
  constant Piece& piece = params.piece;
  uint width = uint(piece.end - piece.begin);
  uint index = (params.first_group + position.group) * C::threads + position.index;
  if (index / width >= uint(piece.rows)) return;
  int64_t row = piece.first_row + index / width, row_start = row * shape.frames - piece.first_frame;
  int t = piece.begin + int(index % width), pad = shape.pad, last = shape.length - 1;

  OverlapSum<C> sum = {frames, window, &shape, {}, 0.0f};
  sum.add(pad + t, row_start);
  if (C::padding == pad_reflect && t > 0 && t <= pad) sum.add(pad - t, row_start);
  if (C::padding == pad_reflect && t < last && last - t <= pad)
    sum.add(pad + last + (last - t), row_start);
  for (int i = 0; C::padding == pad_edge && t == 0 && i < pad; i++) sum.add(i, row_start);
  for (int i = 1; C::padding == pad_edge && t == last && i <= pad; i++)
    sum.add(pad + last + i, row_start);
  MK_UNROLL
  for (int part = 0; part < C::parts; part++) {
    out[C::parts * (row * shape.length + t) + part] = typename C::Out(
        C::normalizes ? sum.totals[part] / max(sum.envelope, least_envelope) : sum.totals[part]);
  }
}

}  // namespace fft
}  // namespace mk
