// The ends of a cosine transform on the CPU. See metal/fft/cosine.h.
#pragma once

#include "csrc/fft/cpu/lines.h"
#include "csrc/runtime/simd/math.h"
#include "metal/fft/cosine.h"

namespace mk::MK_ISA {

// cosine_phase for a vector of bins, and the roots at those phases.
struct Turns {
  uint32_t whole;
  float fraction;

  explicit Turns(uint32_t n) : whole((1u << 30) / n), fraction(double((1u << 30) % n) / n) {}

  MK_INLINE Points at(Vec<int32_t> bins) const {
    auto rest =
        __builtin_convertvector(__builtin_convertvector(bins, Floats) * fraction, Vec<int32_t>);
    return root_at<Floats, VectorMath>(Vec<uint32_t>(bins) * whole + Vec<uint32_t>(rest));
  }
};

// Whole lines in their own order, in a buffer. All lanes are at one position.
struct BufferedSamples {
  Floats* samples;
  float turns[2][width];

  MK_INLINE int position(int i) const { return i; }
  MK_INLINE Floats get(int sample) const { return sample < 0 ? Floats{} : samples[sample]; }
  MK_INLINE void set(int sample, Floats value) const {
    if (sample >= 0) samples[sample] = value;
  }
  // Bins come in order.
  MK_INLINE Points turn(unsigned bin, Turns all) {
    if (bin % width == 0) {
      Points next = all.at(lane_numbers<Vec<int32_t>>() + int(bin));
      store(turns[0], next.re), store(turns[1], next.im);
    }
    return {splat(turns[0][bin % width]), splat(turns[1][bin % width])};
  }
};

// The array itself, for the parts of a long transform. Each lane has a position of its own.
template <typename Stored>
struct ScatteredSamples {
  const Port& port;
  const Lines& lines;
  Stored* data;
  bool in_one_line = lines.count == width && !lines.level() && port.end.samples.stride == 1;

  MK_INLINE Vec<int32_t> position(int i) const {
    return load_as<Vec<int32_t>>(lines.positions) + i * port.step;
  }
  MK_INLINE Points turn(Vec<int32_t> bins, Turns all) const { return all.at(bins); }

  MK_INLINE Floats get(Vec<int32_t> samples) const {
    if (int step = even_step(samples)) {
      const Stored* from = data + lines.offsets[0] + samples[0];
      prefetch_next(from, step);
      if (step == 1) return load(from);
      if (step == -1) return backwards(load(from - (width - 1)));
      // The second load ends at the last sample.
      if (step < 0) from -= 2 * (width - 1);
      Floats values = alternate<0>(load(from), swap_lanes<1>(load(from + width - 1)));
      return step > 0 ? values : backwards(values);
    }
    Stored values[width] = {};
    for_each_lane(samples, [&](int l, Stored& sample) { values[l] = sample; });
    return load(values);
  }

  MK_INLINE void set(Vec<int32_t> samples, Floats value) const {
    int step = even_step(samples);
    Stored values[width], *to = data + lines.offsets[0] + (step ? samples[0] : 0);
    prefetch_next(to, step);
    if (step == 1) return store(to, value);
    if (step == -1) return store(to - (width - 1), backwards(value));
    store(values, value);
    if (!step) return for_each_lane(samples, [&](int l, Stored& sample) { sample = values[l]; });
    MK_UNROLL
    for (int l = 0; l < width; l++) to[l * step] = values[l];
  }

  // The next lines go on in the same direction.
  static MK_INLINE void prefetch_next(const Stored* at, int step) {
    __builtin_prefetch(at + 2 * tile_lines * step, 0, 2);
  }
  static MK_INLINE Floats backwards(Floats values) { return swap_lanes<width - 1>(values); }

  // If the samples all exist, and lie one or two apart in memory, that distance. Otherwise 0.
  MK_INLINE int even_step(Vec<int32_t> samples) const {
    int step = samples[1] - samples[0];
    auto fits = (samples == samples[0] + lane_numbers<Vec<int32_t>>() * step) & (samples >= 0) &
                (samples < port.end.samples.count);
    return in_one_line && step >= -2 && step <= 2 && VectorMath::in_every_lane(fits) ? step : 0;
  }

  template <typename Move>
  MK_INLINE void for_each_lane(Vec<int32_t> samples, Move move) const {
    const Samples& all = port.end.samples;
    for (int l = 0; l < lines.count; l++) {
      if (unsigned(samples[l]) < unsigned(all.count))
        move(l, data[lines.offsets[l] + samples[l] * all.stride]);
    }
  }
};

// Moves `count` elements between a port's samples and the cells of a line's buffer. A sample of -1
// is none. The loops work on a copy of this, which their stores cannot be taken to change.
struct CosineEnd {
  const Port& port;
  int n, count;
  float first;
  Cells cells;

  template <typename Samples>
  __attribute__((noinline)) void read(Samples samples) const {
    const CosineEnd end = *this;
    const int limit = port.limited ? port.limit : INT32_MAX, n = end.n;
    if (port.end.layout != hermitian) {
      return end.for_each_cell([&](int i, Floats& cell) __attribute__((always_inline)) {
        auto at = samples.position(i);
        cell = samples.get(at < limit ? cosine_sample(at, n) : at - at - 1);
      });
    }
    const Turns turns(n);
    for (int i = 0; i < end.count; i++) {
      auto at = samples.position(i);
      auto none = at - at - 1, bin = 2 * at > n ? n - at : at;
      Points x = {samples.get(at < limit ? bin : none),
                  -samples.get((at < limit) & end.is_paired(bin) ? n - bin : none)};
      x.re = bin == 0 ? x.re * end.first : x.re;
      x = x * conjugate(samples.turn(bin, turns));
      end.cells.data[end.cells.slots[i]] = {x.re, 2 * at > n ? x.im : -x.im};
    }
  }

  // `mirrors` says which lanes' positions past the middle stand for those before it.
  template <typename Samples, typename Mask>
  __attribute__((noinline)) void write(Samples samples, float scale, Mask mirrors) const {
    const CosineEnd end = *this;
    const int limit = port.limited ? port.limit : INT32_MAX, n = end.n;
    if (port.end.layout != hermitian) {
      return end.for_each_cell([&](int i, Floats& cell) __attribute__((always_inline)) {
        auto at = samples.position(i);
        samples.set(at < limit ? cosine_sample(at, n) : at - at - 1, cell * scale);
      });
    }
    const Turns turns(n);
    const float odd_scale = port.end.conjugates ? -scale : scale;
    for (int i = 0; i < end.count; i++) {
      auto at = samples.position(i);
      auto none = at - at - 1, bin = 2 * at > n ? n - at : at;
      auto exists = (at < limit) & ((2 * at <= n) | mirrors);
      Points x = end.cells.data[end.cells.slots[i]];
      x = {x.re * scale, (2 * at > n ? -x.im : x.im) * odd_scale};
      x = x * samples.turn(bin, turns);
      samples.set(exists ? bin : none, bin == 0 ? x.re * end.first : x.re);
      samples.set(exists & end.is_paired(bin) ? n - bin : none, -x.im);
    }
  }

  template <typename Visit>
  MK_INLINE void for_each_cell(Visit visit) const {
    int i = 0;
    for (const int* slot = cells.slots; cells.part < 0 && i + 1 < count; i += 2, slot++) {
      Points& pair = cells.data[*slot];
      visit(i, pair.re), visit(i + 1, pair.im);
    }
    for (; i < count; i++) visit(i, cells[i]);
  }

  template <typename Int>
  MK_INLINE auto is_paired(Int bin) const {
    return (bin != 0) & (2 * bin != n);
  }
};

}  // namespace mk::MK_ISA
