// Moves values between an array of any layout and the buffers that operators work on.
#pragma once

#include "csrc/reduce/cpu_operator.h"
#include "csrc/runtime/simd/turn.h"

namespace mk::MK_ISA {

// Values in a buffer. It stays in the first-level cache.
constexpr int buffer_values = 4096;
constexpr size_t buffer_bytes = (buffer_values + max_tile_outputs) * sizeof(double);

inline Place walk(const Dim* dims, int rank, int64_t index, Place at) {
  for (int d = 0; d < rank; d++) {
    int64_t coordinate = d + 1 < rank ? index % dims[d].extent : index;
    if (d + 1 < rank) index /= dims[d].extent;
    at.in += coordinate * dims[d].stride;
    at.where += coordinate * dims[d].where_stride;
    at.weight += coordinate * dims[d].weight_stride;
    at.out += coordinate * dims[d].out_stride;
  }
  return at;
}

// How many of `count` terms from `first` on lie evenly apart.
inline int terms_in_line(const CpuReduction& r, int64_t first, int64_t count) {
  return r.reduced_rank == 1 ? count
                             : least(count, r.reduced[0].extent - first % r.reduced[0].extent);
}

struct Tile {
  Place start;
  int outputs, lines;
  int64_t available;  // in its line, from the first output on
};

// Such a tile's terms are too short to be moved one at a time.
inline bool is_narrow(const Tile& tile) {
  return tile.lines > 1 || tile.outputs <= 64;
}

inline Tile tile_at(const CpuReduction& r, int64_t index) {
  int64_t line = r.kept[0].extent;
  bool joined = r.tile_lines > 1;
  int64_t run = joined ? line * r.kept[1].extent : line;
  int64_t size = joined ? line * r.tile_lines : r.tile_outputs;
  int64_t outer = r.kept_rank == 1 + joined ? 0 : index / ceil_div(run, size);
  int64_t first = outer == 0 ? index * size : (index - outer * ceil_div(run, size)) * size;
  int outputs = least(size, run - first);
  return {walk(r.kept, r.kept_rank, outer * run + first, {}), outputs,
          joined ? int(outputs / line) : 1, run - first};
}

// Calls move(offset in the array, rows, offset in the buffer) to cover some terms of a tile, which
// the buffer holds as [term][tile_outputs].
template <typename Move>
MK_INLINE void for_rows_across(const CpuReduction& r, const Tile& tile, int64_t first, int count,
                               int64_t Place::* offset, int64_t Dim::* stride, Move move) {
  int64_t width = tile.outputs / tile.lines, pitch = r.tile_outputs, across = r.kept[0].*stride;
  int64_t along = r.reduced[0].*stride, next_line = tile.lines > 1 ? r.kept[1].*stride : 0;
  // To the next terms, or else to the next tile.
  int64_t ahead = first + count < r.length || r.kept_rank == 1
                      ? count * along
                      : tile.lines * r.kept[1].*stride - first * along;
  for (int done = 0, terms; done < count; done += terms) {
    terms = terms_in_line(r, first + done, count - done);
    int64_t at = walk(r.reduced, r.reduced_rank, first + done, tile.start).*offset;
    // The longer loop is the inner one.
    for (int line = 0; terms >= tile.lines && line < tile.lines; line++)
      move(at + line * next_line, Rows{width, across, terms, along, pitch, ahead},
           done * pitch + line * width);
    for (int term = 0; terms < tile.lines && term < terms; term++)
      move(at + term * along, Rows{width, across, tile.lines, next_line, width, ahead},
           (done + term) * pitch);
  }
}

// One of the inputs.
struct Source {
  const void* data;
  Element element;
  int64_t Place::* offset;
  int64_t Dim::* stride;
};

inline Source values_of(const CpuReduction& r) {
  return {r.in, r.element, &Place::in, &Dim::stride};
}
inline Source where_of(const CpuReduction& r) {
  return {r.where, Element::u8, &Place::where, &Dim::where_stride};
}
inline Source second_of(const CpuReduction& r) {
  return {r.second, r.second_element, &Place::where, &Dim::where_stride};
}
inline Source weights_of(const CpuReduction& r) {
  return {r.weights, r.weight_element, &Place::weight, &Dim::weight_stride};
}

// The same run `ahead` elements on will be needed soon, and the processor would not foresee it.
template <typename T>
__attribute__((noinline)) void read_values(const Source& source, int64_t at, int64_t stride,
                                           int count, T* to, int64_t ahead = 0) {
  with_real_type(source.element, source.data,
                 [&](auto* data) { read_rows(data + at, {count, stride, 1, 0, 0, ahead}, to); });
}

// Terms [first, first + count) of one output, as one run.
template <typename T>
void read_along(const CpuReduction& r, const Source& source, Place start, int64_t first, int count,
                T* to) {
  for (int done = 0, run; done < count; done += run) {
    run = terms_in_line(r, first + done, count - done);
    read_values(source, walk(r.reduced, r.reduced_rank, first + done, start).*source.offset,
                r.reduced[0].*source.stride, run, to + done);
  }
}

// The same terms of a tile's outputs, as [term][tile_outputs].
template <typename T>
void read_across(const CpuReduction& r, const Source& source, const Tile& tile, int64_t first,
                 int count, T* to) {
  const Place& start = tile.start;
  int outputs = tile.outputs, pitch = r.tile_outputs;
  int64_t along = r.reduced[0].*source.stride, across = r.kept[0].*source.stride;
  if constexpr (std::is_same_v<T, float>) {
    if (r.walk == Walk::turned && along == 1 && source.element >= Element::f16 &&
        source.element != Element::f64) {
      return with_float_type<float>(source.element, [&]<typename Stored>(Stored*) {
        const Stored* from = static_cast<const Stored*>(source.data) + start.*source.offset + first;
        turn_rows(from, across, count, outputs, tile.available, pitch, to);
      });
    }
  }
  if (is_narrow(tile)) {
    return with_real_type(source.element, source.data, [&](auto* data) {
      for_rows_across(
          r, tile, first, count, source.offset, source.stride,
          [&](int64_t at, const Rows& rows, int slot) { read_rows(data + at, rows, to + slot); });
    });
  }
  for (int term = 0; term < count; term++) {
    read_values(source, walk(r.reduced, r.reduced_rank, first + term, start).*source.offset, across,
                outputs, to + term * pitch, r.walk == Walk::across ? 6 * along : 0);
  }
}

// Rounds, or wraps, to the output's type.
template <typename T>
void write_values(const T* from, int count, Element element, void* out, int64_t at,
                  int64_t stride) {
  if constexpr (!std::is_same_v<T, float>) {
    if (element == Element::f16 || element == Element::bf16) {
      float narrow[buffer_values];
      for (int i = 0; i < count; i++) narrow[i] = from[i];
      return write_values(narrow, count, element, out, at, stride);
    }
  }
  with_real_type(element, out, [&]<typename Stored>(const Stored* data) {
    Stored* to = const_cast<Stored*>(data) + at;
    if constexpr (!is_half<Stored> || std::is_same_v<T, float>) write_run(from, count, to, stride);
  });
}

}  // namespace mk::MK_ISA
