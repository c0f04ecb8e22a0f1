// Weighted overlap-add, the inverse of a short-time transform in Griffin and Lim, "Signal
// estimation from modified short-time Fourier transform" (1984).
//
// Each sample gathers its frames in order, so the sum is the same on every run.
#pragma once

#include "metal/fft/params.h"
#include "metal/math/binary_scale.h"
#include "metal/portable/math.h"
#include "metal/portable/threads.h"
#include "metal/portable/wide.h"

namespace mk {
namespace fft {

// Every thread of the group gets the result.
template <typename C>
MK_INLINE float peak_of(const device float* values, constant Window& run, threadgroup float* memory,
                        uint index) {
  float peak = 0.0f;
  for (int i = int(index); i < run.count; i += C::threads)
    peak = ScalarMath::larger(peak, ScalarMath::magnitude(values[i * run.stride]));
  MK_UNROLL
  for (int mask = 1; mask < simd_lanes; mask *= 2)
    peak = ScalarMath::larger(peak, shuffle_xor(peak, mask));
  if (index % simd_lanes == 0) memory[index / simd_lanes] = peak;
  barrier();
  MK_UNROLL
  for (int i = 0; i < C::threads / simd_lanes; i++) peak = ScalarMath::larger(peak, memory[i]);
  return peak;
}

// For a large job the window is searched once, and not by each threadgroup of overlap_add.
template <typename C>
MK_INLINE void window_peak(const device float* window, device float* out, constant Window& run,
                           threadgroup float* memory, Position position) {
  float peak = peak_of<C>(window, run, memory, position.index);
  if (position.index == 0) *out = peak;
}

// C::width neighbouring samples, which no frame or window parts.
template <typename C>
struct OverlapSum {
  const device float* frames;  // of the row, from frame 0
  const device float* window;
  constant Overlap* shape;
  int64_t row_start;
  float unit;  // brings the window near 1, so that its squares are in range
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
        float weight = C::windowed ? window[(at + i) * shape->window.stride] * unit : 1.0f;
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
    // The copies of t lie at t and -t, give or take whole periods. At either end those coincide.
    for (int side = 0; C::padding == pad_reflect_again && side < (t % last == 0 ? 1 : 2); side++) {
      int period = 2 * last;
      for (int at = (pad + (side == 0 ? t : period - t)) % period; at <= last + 2 * pad;
           at += period) {
        if (at != pad + t) add<1>(at, sample);
      }
    }
    for (int i = 0; C::padding == pad_edge && t == 0 && i < pad; i++) add<1>(i, sample);
    for (int i = 1; C::padding == pad_edge && t == last && i <= pad; i++)
      add<1>(pad + last + i, sample);
  }
};

template <typename C>
MK_INLINE void overlap_add(const device float* frames, const device float* window,
                           const device float* known_peak, device typename C::Out* out,
                           constant OverlapParams& params, threadgroup float* memory,
                           Position position) {
  float peak = 1.0f, unit = 1.0f;
  if constexpr (C::normalizes && C::windowed) {
    peak = C::knows_peak ? *known_peak
                         : peak_of<C>(window, params.shape.window, memory, position.index);
    unit = BinaryScale<float, ScalarMath>::unit(peak);
  }
  float least = least_envelope * (peak * unit) * (peak * unit);
  constant Overlap& shape = params.shape;
  constant Piece& piece = params.piece;
  uint runs = (uint(piece.end - piece.begin) + C::width - 1) / C::width;
  uint index = (params.first_group + position.group) * C::threads + position.index;
  if (index / runs >= uint(piece.rows)) return;
  int64_t row = piece.first_row + index / runs;
  int t = piece.begin + int(index % runs) * C::width;

  OverlapSum<C> sum = {frames, window, &shape, row * shape.frames - piece.first_frame,
                       unit,   {},     {}};
  sum.template add<C::width>(shape.pad + t, 0);
  MK_UNROLL
  for (int i = 0; i < C::width; i++) {
    if (t + i < piece.end) sum.add_copies(t + i, i);
    if (C::normalizes)
      sum.totals[i] = sum.envelopes[i] <= least ? 0.0f : sum.totals[i] / sum.envelopes[i] * unit;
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
