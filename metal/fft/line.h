// Which line a thread works on, and where that line lies in the arrays.
#pragma once

#include "metal/fft/cosine.h"
#include "metal/fft/params.h"
#include "metal/portable/math.h"
#include "metal/portable/threads.h"
#include "metal/portable/wide.h"

namespace mk {
namespace fft {

using Point = Complex<float>;

MK_INLINE Point point_at(const device float* table, int index) {
  Pack<float, 2> pack = load_pack<2>(table + 2 * int64_t(index));
  return Point{pack.values[0], pack.values[1]};
}

MK_INLINE void put_point(threadgroup float* memory, int slot, Point x) {
  write_pack(Pack<float, 2>{{x.re, x.im}}, memory + 2 * slot);
}

MK_INLINE Point get_point(const threadgroup float* memory, int slot) {
  Pack<float, 2> pack = read_pack<2>(memory + 2 * slot);
  return Point{pack.values[0], pack.values[1]};
}

// A threadgroup has C::lines lines, and C::lanes threads for each. Its neighbouring threads are
// along one line, or across the lines. Threads left over get a lane past every end.
struct Seat {
  int line, lane;
};

template <typename C, bool Across>
MK_INLINE Seat seat_of(Position position) {
  uint index = position.index;
  if (C::threads > C::lines * C::lanes && index >= C::lines * C::lanes) return Seat{0, 1 << 16};
  return Across ? Seat{int(index % C::lines), int(index / C::lines)}
                : Seat{int(index / C::lanes), int(index % C::lanes)};
}

// Lines count through a bundle of neighbouring transforms, then through the two dimensions within a
// transform, and then through the bundles. Those past the end repeat the last, and are not written.
template <typename C>
struct Line {
  using Index = typename C::Index;

  bool exists;
  int inner, outer, frame;
  int64_t in, out, filter, bundle, in_bundle;

  static MK_INLINE Line at(constant Params<C::rank>& params, Position position, Seat seat) {
    constant Header& header = params.header;
    Index index = Index(header.first_line) + Index(position.group) * C::lines + Index(seat.line);
    Line line = {};
    line.exists = index < Index(header.lines);
    index = min(index, Index(header.lines - 1));
    line.in_bundle = int64_t(index % C::bundle);
    line.inner = int(index / C::bundle % C::inner);
    line.outer = int(index / C::bundle / C::inner % C::outer);
    line.bundle = int64_t(index / C::bundle / C::inner / C::outer);
    Index batch = Index(header.first_batch + line.bundle * C::bundle + line.in_bundle);
    if (C::bundle > 1 && batch >= Index(header.end_batch)) {
      line.exists = false;
      batch = Index(header.end_batch - 1);
    }
    MK_UNROLL
    for (int d = 0; d < C::rank; d++) {
      Index extent = Index(params.dims[d].extent);
      int64_t coordinate = int64_t(d + 1 < C::rank ? batch % extent : batch);
      batch /= extent;
      if (C::framed) line.frame += int(coordinate) * int(params.dims[d].frame_step);
      line.in += coordinate * params.dims[d].in_stride;
      line.out += coordinate * params.dims[d].out_stride;
      line.filter += coordinate * params.dims[d].filter_stride;
    }
    return line;
  }

  template <typename Port>
  MK_INLINE int first_position() const thread {
    return inner * Port::inner_step + outer * Port::outer_step;
  }

  // In elements. Scratch holds the bundles of one launch, Port::pitch positions each.
  template <typename Port>
  MK_INLINE int64_t offset(int64_t in_array) const thread {
    return Port::pitch > 0 ? bundle * Port::pitch * C::bundle + in_bundle : in_array;
  }
};

MK_INLINE Point twiddled(Point value, Phase<uint> phase, int element) {
  return value * root_at<float, ScalarMath>(phase.times(uint(element)));
}

}  // namespace fft
}  // namespace mk
