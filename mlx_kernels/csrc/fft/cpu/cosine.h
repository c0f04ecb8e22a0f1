// The ends of a cosine transform on the CPU. See metal/fft/cosine.h.
#pragma once

#include "csrc/fft/cpu/lines.h"
#include "csrc/runtime/simd/math.h"
#include "metal/fft/cosine.h"

namespace mk::MK_ISA {

// Whole lines in their own order, in a buffer. All lanes are at one position.
struct BufferedSamples {
  Floats* samples;
  Points turns;

  MK_INLINE int position(int i) const { return i; }
  MK_INLINE Floats get(int sample) const { return sample < 0 ? Floats{} : samples[sample]; }
  MK_INLINE void set(int sample, Floats value) const {
    if (sample >= 0) samples[sample] = value;
  }
  // Bins come in order.
  MK_INLINE Points turn(int bin, int n) {
    if (bin % width == 0) turns = turns_of(lane_numbers<Vec<int32_t>>() + bin, n);
    return {splat(turns.re[bin % width]), splat(turns.im[bin % width])};
  }

  static MK_INLINE Points turns_of(Vec<int32_t> bins, int n) {
    Vec<uint32_t> phases;
    for (int l = 0; l < width; l++) phases[l] = cosine_phase(bins[l], n);
    return root_at<Floats, VectorMath>(phases);
  }
};

// The array itself, for the parts of a long transform. Each lane has a position of its own.
template <typename Stored>
struct ScatteredSamples {
  const Port& port;
  const Lines& lines;
  Stored* data;

  MK_INLINE Vec<int32_t> position(int i) const {
    return load_as<Vec<int32_t>>(lines.positions) + i * port.step;
  }
  MK_INLINE Points turn(Vec<int32_t> bins, int n) const {
    return BufferedSamples::turns_of(bins, n);
  }

  template <typename Move>
  MK_INLINE void for_each_lane(Vec<int32_t> samples, Move move) const {
    const Samples& all = port.end.samples;
    for (int l = 0; l < lines.count; l++) {
      if (unsigned(samples[l]) < unsigned(all.count))
        move(l, data[lines.offsets[l] + samples[l] * all.stride]);
    }
  }
  MK_INLINE Floats get(Vec<int32_t> samples) const {
    Stored values[width] = {};
    for_each_lane(samples, [&](int l, Stored& sample) { values[l] = sample; });
    return load(values);
  }
  MK_INLINE void set(Vec<int32_t> samples, Floats value) const {
    Stored values[width];
    store(values, value);
    for_each_lane(samples, [&](int l, Stored& sample) { sample = values[l]; });
  }
};

// Moves `count` elements between a port's samples and the cells of a line's buffer. A sample of -1
// is none.
struct CosineEnd {
  const Port& port;
  int n, count;
  float first;
  Cells cells;

  template <typename Samples>
  void read(Samples samples) const {
    const int limit = port.limited ? port.limit : INT32_MAX;
    for (int i = 0; i < count; i++) {
      auto at = samples.position(i);
      auto none = at - at - 1;
      if (port.end.layout != hermitian) {
        cells[i] = samples.get(at < limit ? cosine_sample(at, n) : none);
        continue;
      }
      auto bin = 2 * at > n ? n - at : at;
      Points x = {samples.get(at < limit ? bin : none),
                  -samples.get((at < limit) & is_paired(bin) ? n - bin : none)};
      x.re = bin == 0 ? x.re * first : x.re;
      x = x * conjugate(samples.turn(bin, n));
      cells[2 * i] = x.re, cells[2 * i + 1] = 2 * at > n ? x.im : -x.im;
    }
  }

  // `mirrors` says which lanes' positions past the middle stand for those before it.
  template <typename Samples, typename Mask>
  void write(Samples samples, float scale, Mask mirrors) const {
    const int limit = port.limited ? port.limit : INT32_MAX;
    const float sign = port.end.conjugates ? -1 : 1;
    for (int i = 0; i < count; i++) {
      auto at = samples.position(i);
      auto none = at - at - 1;
      if (port.end.layout != hermitian) {
        samples.set(at < limit ? cosine_sample(at, n) : none, cells[i] * scale);
        continue;
      }
      auto bin = 2 * at > n ? n - at : at;
      auto exists = (at < limit) & ((2 * at <= n) | mirrors);
      Points x = {cells[2 * i] * scale, cells[2 * i + 1] * (scale * sign)};
      x.im = 2 * at > n ? -x.im : x.im;
      x = x * samples.turn(bin, n);
      samples.set(exists ? bin : none, bin == 0 ? x.re * first : x.re);
      samples.set(exists & is_paired(bin) ? n - bin : none, -x.im);
    }
  }

  template <typename Int>
  MK_INLINE auto is_paired(Int bin) const {
    return (bin != 0) & (2 * bin != n);
  }
};

}  // namespace mk::MK_ISA
