// The ends of a cosine transform that takes several passes on the CPU. See metal/fft/cosine.h.
#pragma once

#include "csrc/fft/cpu/lines.h"
#include "csrc/runtime/simd/math.h"
#include "metal/fft/cosine.h"

namespace mk::MK_ISA {

// Moves `count` elements between a port's samples and the cells of a line's buffer. Each lane has a
// position of its own, and a sample of -1 is none.
template <typename Stored>
struct CosineEnd {
  using Ints = Vec<int32_t>;

  const Port& port;
  const Lines& lines;
  Stored* data;
  int n, count;
  float first;
  Cells cells;
  // Copies, which the loops' stores cannot be taken to change.
  Layout layout = port.end.layout;
  int limit = port.limited ? port.limit : INT32_MAX, step_size = port.step;
  int sample_count = port.end.samples.count;
  Ints positions = load_as<Ints>(lines.positions);
  Stored* first_line = data + lines.offsets[0];
  bool in_one_line = lines.count == width && !lines.level() && port.end.samples.stride == 1;
  // cosine_phase of bin 1, in two parts.
  uint32_t whole_turn = (1u << 30) / n;
  float turn_fraction = double((1u << 30) % n) / n;

  MK_INLINE void read() const {
    for (int i = 0; i < count; i++) {
      Ints at = position(i), exists = at < limit;
      if (layout == plain) {
        cells[i] = get(exists ? cosine_sample(at, n) : -1);
      } else if (layout == folded_real) {
        point(i) = {get(exists ? 2 * at : -1), get(exists ? folded_sample(at, n) : -1)};
      } else {
        Ints bin = 2 * at > n ? n - at : at;
        Points x = {get(exists ? bin : -1), -get(exists & is_paired(bin) ? n - bin : -1)};
        x.re = bin == 0 ? x.re * first : x.re;
        x = x * conjugate(turn(bin));
        point(i) = {x.re, 2 * at > n ? x.im : -x.im};
      }
    }
  }

  MK_INLINE void write(float scale) const {
    float odd_scale = port.end.conjugates ? -scale : scale;
    // In these lanes, the positions past the middle stand for those before it.
    Ints columns = load_as<Ints>(lines.columns),
         mirrors = (columns != 0) & (2 * columns != port.period);
    for (int i = 0; i < count; i++) {
      Ints at = position(i), exists = at < limit;
      if (layout == plain) {
        set(exists ? cosine_sample(at, n) : -1, cells[i] * scale);
      } else if (layout == folded_real) {
        set(exists ? 2 * at : -1, point(i).re * scale);
        set(exists ? folded_sample(at, n) : -1, point(i).im * odd_scale);
      } else {
        Ints bin = 2 * at > n ? n - at : at;
        exists &= (2 * at <= n) | mirrors;
        Points x = point(i);
        x = Points{x.re * scale, (2 * at > n ? -x.im : x.im) * odd_scale} * turn(bin);
        set(exists ? bin : -1, bin == 0 ? x.re * first : x.re);
        set(exists & is_paired(bin) ? n - bin : -1, -x.im);
      }
    }
  }

  MK_INLINE Points& point(int i) const { return cells.data[cells.slots[i]]; }
  MK_INLINE Ints position(int i) const { return positions + i * step_size; }
  MK_INLINE Ints is_paired(Ints bin) const { return (bin != 0) & (2 * bin != n); }

  MK_INLINE Points turn(Ints bins) const {
    auto rest =
        __builtin_convertvector(__builtin_convertvector(bins, Floats) * turn_fraction, Ints);
    return root_at<Floats, VectorMath>(Vec<uint32_t>(bins) * whole_turn + Vec<uint32_t>(rest));
  }

  MK_INLINE Floats get(Ints samples) const {
    if (int step = even_step(samples)) {
      const Stored* from = first_line + samples[0];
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

  MK_INLINE void set(Ints samples, Floats value) const {
    int step = even_step(samples);
    Stored values[width], *to = first_line + (step ? samples[0] : 0);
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
  MK_INLINE int even_step(Ints samples) const {
    int step = samples[1] - samples[0];
    auto fits = (samples == samples[0] + lane_numbers<Ints>() * step) & (samples >= 0) &
                (samples < sample_count);
    return in_one_line && step >= -2 && step <= 2 && VectorMath::in_every_lane(fits) ? step : 0;
  }

  template <typename Move>
  MK_INLINE void for_each_lane(Ints samples, Move move) const {
    const Samples& all = port.end.samples;
    for (int l = 0; l < lines.count; l++) {
      if (unsigned(samples[l]) < unsigned(all.count))
        move(l, data[lines.offsets[l] + samples[l] * all.stride]);
    }
  }
};

}  // namespace mk::MK_ISA
