// A line's elements as the points of a complex transform, and back.
//
// A real line of even length is C::packed in pairs. Any other is a complex one of which half the
// outputs are wanted; an inverse is made into such a forward one, through the Hartley transform.
#pragma once

#include "metal/fft/reader.h"
#include "metal/fft/writer.h"

namespace mk {
namespace fft {

template <typename C, bool Checked>
MK_INLINE Point read_point(const thread Reader<C>& reader, const device float* table, int i) {
  if constexpr (C::kind == from_real && C::packed) {
    return reader.template pair<Checked>(i);
  } else if constexpr (C::packed) {
    Point low = reader.template element<Checked>(i),
          high = reader.template element<Checked>(C::points - i);
    join_pairs<true>(low, high, point_at(table, C::pair_roots + i));
    return low;
  } else if constexpr (C::kind == to_real) {
    bool mirrored = 2 * i > C::length;
    Point x = reader.template element<Checked>(mirrored ? C::length - i : i);
    return Point{mirrored ? x.re - x.im : x.re + x.im, 0.0f};
  } else {
    return reader.template element<Checked>(i);
  }
}

template <typename C>
MK_INLINE void write_point(const thread Writer<C>& writer, int k, Point x) {
  if constexpr (C::packed) {
    writer.pair(k, x);
  } else if constexpr (C::kind == to_real) {
    writer.element(k, Point{x.re - x.im, 0.0f});
    if (stands_for_mirror(k, C::length)) writer.element(C::length - k, Point{x.re + x.im, 0.0f});
  } else {
    writer.element(k, x);
  }
}

// Writes a line whose points are in threadgroup memory, in order.
template <typename C>
MK_INLINE void write_points(const thread Writer<C>& writer, const threadgroup float* points,
                            const device float* table, int lane) {
  constexpr bool joins = C::kind == from_real && C::packed;
  constexpr int count = joins ? C::points / 2 + 1 : C::outputs;
  MK_UNROLL
  for (int first = 0; first < count; first += C::lanes) {
    int k = first + lane;
    if (k >= count) continue;
    Point low = get_point(points, k);
    if constexpr (joins) {
      Point high = get_point(points, k == 0 ? 0 : C::points - k);
      join_pairs<false>(low, high, point_at(table, C::pair_roots + k));
      writer.element(k, low);
      if (2 * k < C::points) writer.element(C::points - k, high);
    } else {
      write_point(writer, k, low);
    }
  }
}

}  // namespace fft
}  // namespace mk
