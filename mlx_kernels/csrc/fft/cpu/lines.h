// Where a vector's lines lie in an array, and where their elements go in a buffer.
#pragma once

#include "csrc/fft/cpu/stages.h"
#include "csrc/runtime/simd/runs.h"

namespace mk::MK_ISA {

constexpr int width = lanes<float>;

// Lanes past `count` repeat the last line.
struct alignas(vector_bytes) Lines {
  int64_t offsets[width];  // of sample 0
  int positions[width];    // of element 0
  int shifts[width];       // from a position to its sample
  int columns[width];      // the inner index

  // These follow from the above.
  int64_t starts[width];  // of element 0
  int least_position, most_position, least_sample, most_sample;
  bool adjacent;  // the lines' elements are neighbours in memory

  int count;

  // Whether each line's position is one past the last one's. Positions rise evenly in any case.
  bool ascending() const { return most_position - least_position == count - 1; }
  bool level() const { return most_position == least_position; }

  // The same lines, that many elements and samples on.
  void follow(const Lines& last, int64_t elements, int samples, int64_t stride) {
    *this = last;
    for (int l = 0; l < width; l++)
      offsets[l] += elements, shifts[l] += samples, starts[l] += elements + samples * stride;
    least_sample += samples, most_sample += samples;
  }

  void summarize(int64_t stride) {
    least_position = positions[0], most_position = positions[width - 1];
    int low = INT32_MAX, high = INT32_MIN;
    int64_t apart = 0;
    for (int l = 0; l < width; l++) {
      int sample = positions[l] + shifts[l];
      starts[l] = offsets[l] + sample * stride;
      low = least(low, sample), high = sample > high ? sample : high;
    }
    for (int l = 0; l < width; l++) apart |= starts[l] - starts[0] - least(l, count - 1);
    least_sample = low, most_sample = high, adjacent = apart == 0;
  }
};

// A line's floats in a buffer: both parts of each slot in turn, or one part of each.
struct Cells {
  // With this part, `slots` counts floats, and so can put them in any order.
  static constexpr int any_part = 2;

  Points* data;
  const int* slots;
  int part;  // or -1 for both

  // Unless both parts are taken, cell i is this many times slots[i] floats past the first.
  MK_INLINE int pitch() const { return part == any_part ? 1 : 2; }
  MK_INLINE Floats* first_float() const { return reinterpret_cast<Floats*>(data) + (part == 1); }

  MK_INLINE Floats& operator[](int index) const {
    return first_float()[part < 0 ? 2 * slots[index >> 1] + (index & 1) : pitch() * slots[index]];
  }
};

// The first `count` lanes, backwards.
MK_INLINE Points reversed(Points x, int count) {
  auto sources = (count - 1 - lane_numbers<Vec<int32_t>>()) & (width - 1);
  return {permute(x.re, sources), permute(x.im, sources)};
}

// Whether a line is better moved as a run of its own, and transposed.
inline bool goes_by_rows(const Port& port, const Lines& lines) {
  return port.step == 1 && port.period == 0 && !(lines.adjacent && lines.count > 1);
}

// The memory that `count` elements of the lines will need.
inline Ahead ahead_of(const Port& port, const Lines& lines, int count, const void* data) {
  int64_t size = info(port.end.element).bytes, stride = port.end.samples.stride;
  const char* start = static_cast<const char*>(data) + lines.starts[0] * size;
  int slack = uintptr_t(start) % 64;
  int all = count;
  if (port.period > 0 || port.limited)
    count = least(count, int((port.limit - lines.least_position) / port.step + 1));
  if (port.period > 0 && lines.adjacent && lines.ascending() && stride == 1 && all > count) {
    // The other positions are mirror images, which lie between these.
    Ahead both = {start, port.step * size, all, lines.count * size + 63};
    both.second_runs = all - count;
    both.second = start + (port.step - lines.most_position - lines.least_position) * size;
    return both;
  }
  if (!goes_by_rows(port, lines))
    return {start, port.step * stride * size, lines.adjacent ? count : 0,
            lines.count * size + slack};
  if (stride != 1) return {};
  int64_t pitch = (lines.starts[1] - lines.starts[0]) * size;
  int bytes = least(count * (port.end.layout == split_real ? 2 : 1), port.end.samples.count) * size;
  if (pitch >= 0 && pitch <= bytes) return {start, 0, 1, pitch * (lines.count - 1) + bytes};
  return {start, pitch, lines.count, bytes + slack};
}

}  // namespace mk::MK_ISA
