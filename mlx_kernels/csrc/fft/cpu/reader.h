// Reads a vector of lines into a buffer: padded, framed, mirrored and conjugated as the port says.
#pragma once

#include "csrc/fft/cpu/lines.h"
#include "csrc/runtime/simd/turn.h"

namespace mk::MK_ISA {

// An element is Parts values of type Stored.
template <typename Stored, int Parts>
struct Reader {
  const Port& port;
  const Lines& lines;
  const Stored* data;
  int n, count;
  int beyond;  // is added to every sample's number
  Cells cells;
  const float* window;  // for real lines that go by rows, or null

  void read(float* rows) const { goes_by_rows(port, lines) ? read_rows(rows) : read_elements(); }

 private:
  const Samples& samples() const { return port.end.samples; }

  void read_sample(int lane, int sample, float* to) const {
    sample = padded_sample(sample, samples().count, port.end.padding);
    if (unsigned(sample) >= unsigned(samples().count)) return void(to[0] = to[Parts - 1] = 0);
    read_run(data + Parts * (lines.offsets[lane] + sample * samples().stride), 1, Parts, to);
  }

  // Returns the line's floats, which are put together in `row` unless the array has them.
  const float* row_of(int lane, int length, float* row) const {
    int first = lines.positions[lane] + lines.shifts[lane] + beyond;
    int begin = least(first < 0 ? -first : 0, length), end = least(samples().count - first, length);
    int64_t stride = samples().stride;
    const Stored* from = data + Parts * (lines.offsets[lane] + first * stride);
    if constexpr (std::is_same_v<Stored, float>) {
      if (begin == 0 && end == length && stride == 1) return from;
    }
    if (end < begin) end = begin;
    if (Parts == 1 || stride == 1) {
      read_run(from + Parts * begin * stride, stride, Parts * (end - begin), row + Parts * begin);
    } else {
      for (int i = begin; i < end; i++)
        memcpy(row + Parts * i, from + Parts * i * stride, Parts * sizeof(Stored));
    }
    if (port.end.padding == pad_zeros) {
      if (begin > 0) memset(row, 0, Parts * begin * sizeof(float));
      if (end < length) memset(row + Parts * end, 0, Parts * (length - end) * sizeof(float));
    } else {
      for (int i = 0; i < begin; i++) read_sample(lane, first + i, row + Parts * i);
      for (int i = end; i < length; i++) read_sample(lane, first + i, row + Parts * i);
    }
    return row;
  }

  void read_rows(float* rows) const {
    int length = count, available = samples().count - beyond;
    if (port.end.padding == pad_zeros) length = least(length, available - lines.least_sample);
    int floats = length > 0 ? Parts * length : 0;
    if (samples().stride == 1 && lines.least_sample + beyond >= 0 &&
        lines.most_sample + length <= available) {
      const Stored* from[width];
      for (int l = 0; l < width; l++) from[l] = data + Parts * (lines.starts[l] + beyond);
      return turn_rows(from, floats);
    }
    int pitch = (floats + width - 1) / width * width | width;
    const float* from[width];
    for (int l = 0; l < width && floats > 0; l++)
      from[l] = l < lines.count ? row_of(l, length, rows + l * pitch) : from[l - 1];
    turn_rows(from, floats);
  }

  template <typename T>
  void turn_rows(const T* const* from, int floats) const {
    const Cells to = cells;
    bool conjugates = Parts == 2 && port.end.conjugates;
    const T* rows[width];
    for (int l = 0; l < width; l++) rows[l] = from[l];
    Floats square[width];
    auto apply_factors = [&, factors = window](int first, int count)
                             __attribute__((always_inline)) {
                               MK_UNROLL
                               for (int i = 0; i < width; i++) {
                                 if (Parts == 1 && factors && i < count)
                                   square[i] *= factors[first + i];
                                 if (Parts == 2 && conjugates && i % 2) square[i] = -square[i];
                               }
                             };
    int first = 0;
    for (; to.part < 0 && first + width <= floats; first += width) {
      load_turned(rows, first, square);
      apply_factors(first, width);
      MK_UNROLL
      for (int i = 0; i < width / 2; i++)
        to.data[(to.slots + first / 2)[i]] = {square[2 * i], square[2 * i + 1]};
    }
    for (Floats* start = to.first_float(); first + width <= floats; first += width) {
      load_turned(rows, first, square);
      apply_factors(first, width);
      MK_UNROLL
      for (int i = 0; i < width; i++) start[to.pitch() * (to.slots + first)[i]] = square[i];
    }
    if (first < floats) {
      int part = floats - first;
      MK_UNROLL
      for (int l = 0; l < width; l++) square[l] = load_some<float>(rows[l] + first, 1, part);
      transpose(square);
      apply_factors(first, part);
      MK_UNROLL
      for (int i = 0; i < width; i++) {
        if (i < part) to[first + i] = square[i];
      }
    }
    for (int i = floats; i < Parts * count; i++) to[i] = Floats{};
  }

  MK_INLINE Points load_adjacent(const Stored* from) const {
    if constexpr (Parts == 1) {
      return {lines.count == width ? load(from) : load_part(from, lines.count), Floats{}};
    } else {
      int floats = 2 * lines.count;
      Floats low = floats >= width ? load(from) : load_part(from, floats);
      Floats high = floats == 2 * width
                        ? load(from + width)
                        : load_part(from + width, floats > width ? floats - width : 0);
      return {alternate<0>(low, high), alternate<1>(low, high)};
    }
  }

  Points gather(int64_t offset) const {
    Stored parts[Parts][width];
    for (int l = 0; l < width; l++) {
      for (int p = 0; p < Parts; p++) parts[p][l] = data[Parts * (lines.starts[l] + offset) + p];
    }
    return {load(parts[0]), load(parts[Parts - 1])};
  }

  Points gather_checked(int step) const {
    Points x = {};
    for (int l = 0; l < lines.count; l++) {
      int at = lines.positions[l] + step;
      if (port.limited && at >= port.limit) continue;
      bool mirrored = port.period > 0 && 2 * at > n;
      float parts[Parts];
      read_sample(l, lines.shifts[l] + beyond + (mirrored ? n - at : at), parts);
      x.re[l] = parts[0];
      x.im[l] = mirrored ? -parts[Parts - 1] : parts[Parts - 1];
    }
    return x;
  }

  void read_elements() const {
    const Cells to = cells;
    int64_t stride = samples().stride;
    int limit = port.limited || port.period > 0 ? port.limit : INT32_MAX,
        available = samples().count;
    bool zeros = port.end.padding == pad_zeros && port.period == 0;
    bool level = lines.level();
    bool reversible =
        port.period > 0 && lines.adjacent && (level || (lines.ascending() && stride == 1));
    float sign = port.end.conjugates ? -1 : 1;
    int i = 0;
    if (lines.adjacent && lines.count == width && lines.least_sample + beyond >= 0) {
      int room = least(available - lines.most_sample - beyond, limit - lines.most_position);
      const Stored* from = data + Parts * (lines.starts[0] + beyond * stride);
      int64_t pitch = Parts * port.step * stride;
      for (int inside = least<int64_t>(count, ceil_div(room, port.step)); i < inside;
           i++, from += pitch) {
        if constexpr (Parts == 1) {
          to[i] = load(from);
        } else {
          Floats low = load(from), high = load(from + width);
          to.data[to.slots[i]] = {alternate<0>(low, high), alternate<1>(low, high) * sign};
        }
      }
    }
    for (int step = i * port.step; i < count; i++, step += port.step) {
      int low = lines.least_sample + beyond + step, high = lines.most_sample + beyond + step;
      Points x;
      if (low >= 0 && high < available && lines.most_position + step < limit) {
        int64_t offset = (beyond + step) * stride;
        x = lines.adjacent ? load_adjacent(data + Parts * (lines.starts[0] + offset))
                           : gather(offset);
      } else if ((port.limited && lines.least_position + step >= limit) ||
                 (zeros && (low >= available || high < 0))) {
        x = Points{};
      } else if (reversible && low >= limit && n - low < available) {
        x = conjugate(load_adjacent(data + Parts * (lines.offsets[0] + (n - high) * stride)));
        if (!level) x = reversed(x, lines.count);
      } else {
        x = gather_checked(step);
      }
      to[Parts * i] = x.re;
      if (Parts == 2) to[2 * i + 1] = x.im * sign;
    }
  }
};

// A complex array fills both parts of `count` slots. A real one fills `count` cells.
inline void read_lines(const Port& port, const Lines& lines, const void* data, int n, int count,
                       int beyond, Cells cells, float* rows, const float* window = nullptr) {
  if (port.end.element == Element::c64)
    return Reader<float, 2>{port, lines, static_cast<const float*>(data), n, count, beyond, cells}
        .read(rows);
  with_float_type<float>(port.end.element, [&]<typename Stored>(Stored*) {
    Reader<Stored, 1>{port,  lines, static_cast<const Stored*>(data), n, count, beyond,
                      cells, window}
        .read(rows);
  });
}

}  // namespace mk::MK_ISA
