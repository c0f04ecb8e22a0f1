// Writes a vector of lines from a buffer: scaled, conjugated, folded and cropped as the port says.
#pragma once

#include "csrc/fft/cpu/lines.h"

namespace mk::MK_ISA {

// An element is Parts values.
template <typename Stored, int Parts>
struct Writer {
  const Port& port;
  const Lines& lines;
  Stored* data;
  int n, count;
  int beyond;  // is added to every position
  Cells cells;
  float scales[2];  // of even and odd cells

  void write(Stored* rows) const {
    goes_by_rows(port, lines) ? write_rows(rows) : write_elements();
  }

 private:
  const Samples& samples() const { return port.end.samples; }

  bool mirrors(int lane) const { return stands_for_mirror(lines.columns[lane], port.period); }

  void write_rows(Stored* rows) const {
    int begin = samples().first - lines.most_position - beyond;
    int end = least(count, samples().count - lines.least_sample - beyond);
    if (begin < 0) begin = 0;
    if (begin >= end) return;
    int floats = Parts * (end - begin), pitch = (floats + width - 1) / width * width | width;
    int64_t stride = samples().stride;
    auto target = [&](int l) {
      return data + Parts * (lines.starts[l] + (beyond + begin) * stride);
    };
    auto kept = [&](int l) {
      return least(end, samples().count - lines.positions[l] - lines.shifts[l] - beyond) - begin;
    };
    Stored* to[width];
    for (int l = 0; l < width; l++)
      to[l] =
          l < lines.count && stride == 1 && kept(l) == end - begin ? target(l) : rows + l * pitch;

    const Cells from = cells;
    const float factors[2] = {scales[0], scales[1]};
    Floats square[width];
    int first = 0;
    for (; from.part < 0 && Parts * begin % 2 == 0 && first + width <= floats; first += width) {
      const int* slots = from.slots + (Parts * begin + first) / 2;
      MK_UNROLL
      for (int i = 0; i < width / 2; i++) {
        const Points& x = from.data[slots[i]];
        square[2 * i] = x.re * factors[0], square[2 * i + 1] = x.im * factors[1];
      }
      transpose(square);
      MK_UNROLL
      for (int l = 0; l < width; l++) store(to[l] + first, square[l]);
    }
    for (const Floats* start = from.first_float(); from.part >= 0 && first + width <= floats;
         first += width) {
      MK_UNROLL
      for (int i = 0; i < width; i++)
        square[i] = start[from.pitch() * (from.slots + begin + first)[i]] * factors[0];
      transpose(square);
      MK_UNROLL
      for (int l = 0; l < width; l++) store(to[l] + first, square[l]);
    }
    for (; first < floats; first += width) {
      int part = least(width, floats - first);
      MK_UNROLL
      for (int i = 0; i < width; i++)
        square[i] = from[Parts * begin + first + least(i, part - 1)] * factors[i % 2];
      transpose(square);
      MK_UNROLL
      for (int l = 0; l < width; l++)
        part == width ? store(to[l] + first, square[l])
                      : store_part(to[l] + first, square[l], part);
    }

    for (int l = 0; l < lines.count; l++) {
      Stored* start = target(l);
      for (int i = 0, length = to[l] == start ? 0 : kept(l); i < length; i++)
        memcpy(start + Parts * i * stride, to[l] + Parts * i, Parts * sizeof(Stored));
    }
  }

  static MK_INLINE void store_adjacent(Stored* to, Points x, int count) {
    if constexpr (Parts == 1) {
      count == width ? store(to, x.re) : store_part(to, x.re, count);
    } else if (count == width) {
      store(to, interleave<0>(x.re, x.im));
      store(to + width, interleave<1>(x.re, x.im));
    } else if (count > 0) {
      store_part(to, interleave<0>(x.re, x.im), least(2 * count, width));
      if (2 * count > width) store_part(to + width, interleave<1>(x.re, x.im), 2 * count - width);
    }
  }

  MK_INLINE void scatter(int64_t offset, Points x) const {
    Stored re[width], im[width];
    store(re, x.re), store(im, x.im);
    for (int l = 0; l < lines.count; l++) {
      Stored* to = data + Parts * (lines.starts[l] + offset);
      if (Parts == 2) to[1] = im[l];
      to[0] = re[l];
    }
  }

  void scatter_checked(int step, Points x) const {
    Stored re[width], im[2][width];
    store(re, x.re), store(im[0], x.im), store(im[1], -x.im);
    for (int l = 0; l < lines.count; l++) {
      int at = lines.positions[l] + step;
      bool mirrored = port.period > 0 && 2 * at > n;
      if ((port.limited && at >= port.limit) || (mirrored && !mirrors(l))) continue;
      at = mirrored ? n - at : at + beyond;
      if (at < samples().first || lines.shifts[l] + at >= samples().count) continue;
      Stored* to = data + Parts * (lines.offsets[l] + (lines.shifts[l] + at) * samples().stride);
      if (Parts == 2) to[1] = im[mirrored][l];
      to[0] = re[l];
    }
  }

  // The mirror images of lines first to end, whose positions ascend, as one run.
  MK_INLINE void store_mirrored(int first, int end, int step, Points x) const {
    store_adjacent(data + 2 * (lines.offsets[0] + n - (lines.positions[0] + step + end - 1)),
                   conjugate(reversed(x, end)), end - first);
  }

  void write_elements() const {
    const Cells from = cells;
    int64_t stride = samples().stride;
    int limit = port.limited || port.period > 0 ? port.limit : INT32_MAX,
        available = samples().count;
    bool level = lines.level();
    bool reversible = Parts == 2 && port.period > 0 && lines.adjacent &&
                      (level || (lines.ascending() && stride == 1));
    int i = 0;
    if (lines.adjacent && lines.count == width &&
        lines.least_position + beyond >= samples().first) {
      int room = least(available - lines.most_sample - beyond, limit - lines.most_position);
      Stored* to = data + Parts * (lines.starts[0] + beyond * stride);
      int64_t pitch = Parts * port.step * stride;
      float even = scales[0], odd = scales[1];
      for (int inside = least<int64_t>(count, ceil_div(room, port.step)); i < inside;
           i++, to += pitch) {
        if constexpr (Parts == 1) {
          store(to, from[i] * even);
        } else {
          Points x = from.data[from.slots[i]];
          store(to, interleave<0>(x.re * even, x.im * odd));
          store(to + width, interleave<1>(x.re * even, x.im * odd));
        }
      }
    }
    for (int step = i * port.step; i < count; i++, step += port.step) {
      Points x = {from[Parts * i] * scales[0], from[Parts * i + Parts - 1] * scales[1]};
      int low = lines.least_position + step, high = lines.most_position + step;
      if (low + beyond >= samples().first && lines.most_sample + beyond + step < available &&
          high < limit) {
        int64_t offset = (beyond + step) * stride;
        lines.adjacent ? store_adjacent(data + Parts * (lines.starts[0] + offset), x, lines.count)
                       : scatter(offset, x);
      } else if (reversible && low >= limit && n - low < available) {
        if (!level) store_mirrored(!mirrors(0), lines.count - !mirrors(lines.count - 1), step, x);
        if (level && mirrors(0))
          store_adjacent(data + 2 * (lines.offsets[0] + (n - low) * stride), conjugate(x),
                         lines.count);
      } else if (!(port.limited && low >= limit) && high + beyond >= samples().first &&
                 (port.period > 0 || lines.least_sample + beyond + step < available)) {
        scatter_checked(step, x);
      }
    }
  }
};

// A complex array takes both parts of `count` slots. A real one takes `count` cells.
inline void write_lines(const Port& port, const Lines& lines, void* data, int n, int count,
                        int beyond, Cells cells, float scale, float* rows) {
  float odd = port.end.conjugates ? -scale : scale;
  if (port.end.element == Element::c64)
    return Writer<float, 2>{port,  lines,       static_cast<float*>(data), n, count, beyond,
                            cells, {scale, odd}}
        .write(rows);
  if (cells.part == 1) scale = odd;
  with_float_type<float>(port.end.element, [&]<typename Stored>(Stored*) {
    Writer<Stored, 1>{port,  lines,         static_cast<Stored*>(data), n, count, beyond,
                      cells, {scale, scale}}
        .write(reinterpret_cast<Stored*>(rows));
  });
}

}  // namespace mk::MK_ISA
