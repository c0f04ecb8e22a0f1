// What a vector of lines is multiplied by on its way in or out, in its buffer.
#pragma once

#include "csrc/fft/cpu/lines.h"
#include "csrc/runtime/simd/math.h"

namespace mk::MK_ISA {

// Entry `step` past each line's position in a table of Parts floats for each. Lines past `limit`
// get any entry.
template <int Parts>
MK_INLINE Points entries(const float* table, const Lines& lines, int step, int limit) {
  const float* at = table + Parts * int64_t(lines.positions[0] + step);
  if (lines.level()) return {splat(at[0]), splat(at[Parts - 1])};
  if (lines.ascending() && Parts == 1) return {load(at), Floats{}};
  if (lines.ascending())
    return {alternate<0>(load(at), load(at + width)), alternate<1>(load(at), load(at + width))};
  Points x;
  for (int l = 0; l < width; l++) {
    at = table + Parts * int64_t(least(lines.positions[l] + step, limit));
    x.re[l] = at[0], x.im[l] = at[Parts - 1];
  }
  return x;
}

// The elements that have a position under the port's limit in some line.
inline int within_limit(const Port& port, const Lines& lines, int count) {
  return least<int64_t>(count, ceil_div(port.limit - lines.least_position, port.step));
}

inline void apply_window(const float* window, const Port& port, const Lines& lines, int count,
                         Cells cells, int parts) {
  count = within_limit(port, lines, count);
  for (int i = 0; i < count; i++) {
    Floats factor = entries<1>(window, lines, i * port.step, port.limit).re;
    for (int part = 0; part < parts; part++) cells[parts * i + part] *= factor;
  }
}

// All lines' point i is multiplied by root i, and then perhaps conjugated.
template <bool Conjugates>
void turn_points(const float* roots, int count, Points* data, const int* slots) {
  for (int i = 0; i < count; i++) {
    Points x = data[slots[i]] * constant_at(roots, i);
    data[slots[i]] = Conjugates ? conjugate(x) : x;
  }
}

inline void apply_weights(const float* weights, bool conjugates, const Port& port,
                          const Lines& lines, int count, Points* data, const int* slots) {
  count = within_limit(port, lines, count);
  if (lines.level() && port.step == 1 && !conjugates)
    return turn_points<false>(weights + 2 * int64_t(lines.positions[0]), count, data, slots);
  for (int i = 0; i < count; i++) {
    Points weight = entries<2>(weights, lines, i * port.step, port.limit);
    data[slots[i]] = data[slots[i]] * (conjugates ? conjugate(weight) : weight);
  }
}

// The two real bins of a hermitian array.
inline void apply_edge(float edge, int n, const Port& port, const Lines& lines, int count,
                       Points* data, const int* slots) {
  bool level = lines.level();
  for (int bin = 0; bin <= (n % 2 == 0 ? n / 2 : 0); bin += (n + 1) / 2) {
    for (int l = 0; l < (level ? 1 : lines.count); l++) {
      int distance = bin - lines.positions[l];
      if (distance < 0 || distance % port.step != 0 || distance / port.step >= count) continue;
      Points& x = data[slots[distance / port.step]];
      if (level) x = {x.re * edge, Floats{}};
      if (!level) x.re[l] *= edge, x.im[l] = 0;
    }
  }
}

// Element i of column c gets exp(-2 pi i c i / length), as a product of two roots.
inline void apply_twiddles(const int* columns, int length, int count, Points* data,
                           const int* slots) {
  constexpr int run = 8;
  Phase<Vec<uint32_t>> phase;
  for (int l = 0; l < width; l++) {
    Phase<uint32_t> one = phase_of(columns[l], length);
    phase.high[l] = one.high, phase.low[l] = one.low;
  }
  Points fine[run];
  for (int i = 1; i < least(run, count); i++) fine[i] = root_at<Floats, VectorMath>(phase.times(i));
  for (int first = 0; first < count; first += run) {
    Points coarse = root_at<Floats, VectorMath>(phase.times(first));
    data[slots[first]] = data[slots[first]] * coarse;
    for (int i = 1; i < least(run, count - first); i++)
      data[slots[first + i]] = data[slots[first + i]] * (coarse * fine[i]);
  }
}

// Leaves the powers in the real parts.
inline void apply_power(float power, float scale, int count, Points* data, const int* slots) {
  for (int i = 0; i < count; i++) {
    Points x = scaled(data[slots[i]], scale);
    data[slots[i]].re = power == 2   ? magnitude_to<2, VectorMath>(x, power)
                        : power == 1 ? magnitude_to<1, VectorMath>(x, power)
                                     : magnitude_to<0, VectorMath>(x, power);
  }
}

}  // namespace mk::MK_ISA
