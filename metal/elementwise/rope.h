// Rotary position embedding. A thread finds the angles of C::width pairs at one position, and turns
// those pairs in C::heads heads. Further threads copy the features that do not turn.
#pragma once

#include "metal/elementwise/rotation.h"
#include "metal/portable/math.h"
#include "metal/portable/threads.h"
#include "metal/portable/wide.h"

namespace mk {
namespace rope {

// Without C::has_freqs, `freqs` holds each pair's Rate.
template <typename C>
MK_INLINE void rotate(const device typename C::T* x, const device typename C::Offset* offset,
                      const device typename C::Freq* freqs, device typename C::T* out,
                      constant Params<C::rank>& params, threadgroup float*, Position position) {
  using Index = typename C::Index;
  constexpr int width = C::width, turning = C::pairs / width;
  constexpr int per_row = turning + (C::size - 2 * C::pairs) / width;
  Index index = (Index(params.header.first_group) + position.group) * C::threads + position.index;
  if (index >= Index(params.header.units)) return;
  constant Dim &features = params.dims[0], &heads = params.dims[1];
  Index groups = (Index(heads.extent) + C::heads - 1) / C::heads;
  int unit = int(index % per_row), time = 0;
  int64_t first_head = index / per_row % groups * C::heads, at[roles] = {};
  index = index / per_row / groups;
  MK_UNROLL
  for (int d = 2; d < C::rank; index /= Index(params.dims[d++].extent)) {
    int64_t coordinate = d + 1 < C::rank ? index % Index(params.dims[d].extent) : index;
    if (d == 2) time = int(coordinate);
    MK_UNROLL
    for (int role = 0; role < roles; role++) at[role] += coordinate * params.dims[d].strides[role];
  }

  bool turns = per_row == turning || unit < turning;
  int starts[2] = {!turns ? C::pairs + unit * width : unit * width * (C::traditional ? 2 : 1)};
  starts[1] = starts[0] + (!turns ? 0 : C::traditional ? width : C::pairs);
  Pack<typename C::T, width> loaded[C::heads][2];
  MK_UNROLL
  for (int i = 0; i < 2 * C::heads; i++) {
    int64_t head = min(first_head + i / 2, heads.extent - 1), stride = features.strides[role_x];
    loaded[i / 2][i % 2] = load_stepped<width, C::step>(
        x + at[role_x] + head * heads.strides[role_x] + starts[i % 2] * stride, stride);
  }
  float cosines[width], sines[width];
  MK_UNROLL
  for (int e = 0; e < width; e++) {
    using R = Rate<float, ScalarMath>;
    int pair = min(unit, turning - 1) * width + e;
    R rate;
    if constexpr (C::has_freqs) {
      rate = R::of(float(freqs[at[role_freqs] + pair * features.strides[role_freqs]]),
                   params.header.rate, params.header.rate_rest);
    } else {
      rate.high = float(freqs[pair]), rate.low = float(freqs[C::pairs + pair]);
    }
    rate.rotation((float(offset[at[role_offset]]) + float(time)) * float(params.header.direction),
                  cosines[e], sines[e]);
  }
  MK_UNROLL
  for (int h = 0; h < C::heads; h++) {
    if (first_head + h >= heads.extent) break;
    float values[2 * width];
    to_floats(loaded[h][0], values);
    to_floats(loaded[h][1], values + width);
    MK_UNROLL
    for (int e = 0; e < width && turns; e++) {
      thread float &first = values[C::traditional ? 2 * e : e],
                   &second = values[C::traditional ? 2 * e + 1 : width + e];
      float turned = first * cosines[e] - second * sines[e];
      second = second * cosines[e] + first * sines[e];
      first = turned;
    }
    device typename C::T* to = out + at[role_out] + (first_head + h) * heads.strides[role_out];
    store_wide<width>(values, to + starts[0]);
    if (turns) store_wide<width>(values + width, to + starts[1]);
  }
}

}  // namespace rope
}  // namespace mk
