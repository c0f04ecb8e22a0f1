// Adds windowed frames into a signal. Each sample gathers its frames in order, so the sum is the
// same on every run.
#pragma once

#include "fft/params.h"
#include "portable/threads.h"
#include "portable/wide.h"

namespace mk {
namespace fft {

// C::width neighbouring samples, which no frame or window parts.
template <typename C>
struct OverlapSum {
  const device float* frames;  // of the row, from frame 0
  const device float* window;
  constant Overlap* shape;
  int64_t row_start;
  float totals[C::width * C::parts];
  float envelopes[C::width];

  // Adds what the frames have at Count positions in the padded signal, to samples `first` and on.
  template <int Count>
  MK_INLINE void add(int position, int first) thread {
    position -= shape->window.start;
    if (position < 0) return;
    int frame = min(int(uint(position) / uint(shape->hop)), shape->frames - 1);
    int at = position - frame * shape->hop;
    for (; frame >= 0 && at < shape->window.count; frame--, at += shape->hop) {
      int64_t index = (row_start + frame) * shape->n + shape->window.start + at;
      float values[Count * C::parts];
      load_wide<Count * C::parts>(frames + C::parts * index, values);
      MK_UNROLL
      for (int i = 0; i < Count; i++) {
        float weight = C::windowed ? window[(at + i) * shape->window.stride] : 1.0f;
        MK_UNROLL
        for (int part = 0; part < C::parts; part++)
          totals[C::parts * (first + i) + part] += weight * values[C::parts * i + part];
        envelopes[first + i] += weight * weight;
      }
      if (shape->hop >= shape->window.count) break;
    }
  }

  // With padding, this is the gradient of framing: sample t also gets what its copies in the pads
  // do.
  MK_INLINE void add_copies(int t, int sample) thread {
    int pad = shape->pad, last = shape->length - 1;
    if (C::padding == pad_reflect && t > 0 && t <= pad) add<1>(pad - t, sample);
    if (C::padding == pad_reflect && t < last && last - t <= pad)
      add<1>(pad + last + (last - t), sample);
    for (int i = 0; C::padding == pad_edge && t == 0 && i < pad; i++) add<1>(i, sample);
    for (int i = 1; C::padding == pad_edge && t == last && i <= pad; i++)
      add<1>(pad + last + i, sample);
  }
};

template <typename C>
MK_INLINE void overlap_add(const device float* frames, const device float* window,
                           device typename C::Out* out, constant OverlapParams& params,
                           threadgroup float*, Position position) {
  constant Overlap& shape = params.shape;
  constant Piece& piece = params.piece;
  uint runs = (uint(piece.end - piece.begin) + C::width - 1) / C::width;
  uint index = (params.first_group + position.group) * C::threads + position.index;
  if (index / runs >= uint(piece.rows)) return;
  int64_t row = piece.first_row + index / runs;
  int t = piece.begin + int(index % runs) * C::width;

  OverlapSum<C> sum = {frames, window, &shape, row * shape.frames - piece.first_frame, {}, {}};
  sum.template add<C::width>(shape.pad + t, 0);
  MK_UNROLL
  for (int i = 0; i < C::width; i++) {
    if (t + i < piece.end) sum.add_copies(t + i, i);
    if (C::normalizes) sum.totals[i] /= max(sum.envelopes[i], least_envelope);
  }
  out += C::parts * (row * shape.length + t);
  if (shape.length % C::width == 0) return store_wide<C::width * C::parts>(sum.totals, out);
  MK_UNROLL
  for (int i = 0; i < C::width * C::parts; i++) {
    if (t + i / C::parts < piece.end) out[i] = typename C::Out(sum.totals[i]);
  }
}

}  // namespace fft
}  // namespace mk
