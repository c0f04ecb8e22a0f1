// Rotates values by a Hadamard matrix of order C::rotation, and packs them in the affine format. A
// thread has one run in its registers, and the runs of a rotation or a group lie in one simdgroup.
#pragma once

#include "metal/portable/math.h"
#include "metal/portable/threads.h"
#include "metal/portable/wide.h"
#include "metal/quantized/grid.h"

namespace mk {
namespace quantized {

template <int Step, typename T>
MK_INLINE void load_run(const device T* from, int64_t stride, thread float* to) {
  constexpr int width = 16 / sizeof(T);
  MK_UNROLL
  for (int i = 0; i < encoded_run; i += width)
    to_floats(load_stepped<width, Step>(from + (Step == 1 ? i : i * stride), stride), to + i);
}

template <int Order>
MK_INLINE void rotate_runs(thread float* values, uint lane) {
  MK_UNROLL
  for (int gap = 1; gap < Order && gap < encoded_run; gap *= 2) {
    MK_UNROLL
    for (int i = 0; i < encoded_run; i++) {
      if (i & gap) continue;
      float second = values[i | gap];
      values[i | gap] = values[i] - second;
      values[i] += second;
    }
  }
  MK_UNROLL
  for (int gap = 1; gap < Order / encoded_run; gap *= 2) {
    float sign = lane & gap ? -1.0f : 1.0f;
    MK_UNROLL
    for (int i = 0; i < encoded_run; i++)
      values[i] = fma(values[i], sign, shuffle_xor(values[i], gap));
  }
}

template <typename C>
MK_INLINE void quantize(const device typename C::T* w, const device typename C::Sign* signs,
                        device uint* words, device typename C::T* scales,
                        device typename C::T* biases, constant QuantizeParams<C::rank>& params,
                        threadgroup float*, Position position) {
  using Index = typename C::Index;
  using G = Grid<float, ScalarMath>;
  constexpr int top = (1 << C::bits) - 1, runs_per_group = C::group / encoded_run;
  constant QuantizeHeader& header = params.header;
  Index run = (Index(header.first_group) + position.group) * C::threads + position.index;
  // Threads past the end repeat the last run, since all take part in the shuffles.
  Index rest = min(run, Index(header.runs - 1));
  MK_UNROLL
  for (int d = 0; d < C::rank; rest /= Index(params.dims[d++].extent)) {
    int64_t coordinate = d + 1 < C::rank ? rest % Index(params.dims[d].extent) : rest;
    w += coordinate * params.dims[d].stride;
    signs += coordinate * params.dims[d].sign_stride;
  }
  float values[encoded_run], factors[encoded_run];
  load_run<C::step>(w, header.stride, values);
  if constexpr (C::has_signs) load_run<C::sign_step>(signs, header.sign_stride, factors);
  MK_UNROLL
  for (int i = 0; i < encoded_run; i++)
    values[i] *= (C::has_signs ? factors[i] : 1.0f) * (C::rotation > 1 ? header.factor : 1.0f);
  rotate_runs<C::rotation>(values, position.index);

  float least = values[0], most = values[0];
  MK_UNROLL
  for (int i = 1; i < encoded_run; i++) {
    least = ScalarMath::smaller(least, values[i]);
    most = ScalarMath::larger(most, values[i]);
  }
  MK_UNROLL
  for (int gap = 1; gap < runs_per_group; gap *= 2) {
    least = ScalarMath::smaller(least, shuffle_xor(least, gap));
    most = ScalarMath::larger(most, shuffle_xor(most, gap));
  }
  G grid = G::over(least, most, top);
  float inverse = 1.0f / grid.scale;

  constexpr int width = C::bits % 4 == 0 ? 4 : C::bits % 2 == 0 ? 2 : 1;
  Pack<uint, width> packs[C::bits / width] = {};
  MK_UNROLL
  for (int i = 0; i < encoded_run; i++) {
    float distance = values[i] - grid.bias, quotient = distance * inverse;
    // Values with few digits often lie halfway between two codes. This rounds as a division does.
    if (C::rotation == 1) quotient = fma(fma(-quotient, grid.scale, distance), inverse, quotient);
    uint code = G::code(quotient, top);
    int word = i * C::bits / 32, shift = i * C::bits % 32;
    packs[word / width].values[word % width] += code << shift;
    if (shift + C::bits > 32)
      packs[(word + 1) / width].values[(word + 1) % width] += code >> (32 - shift);
  }
  if (run >= Index(header.runs)) return;
  MK_UNROLL
  for (int i = 0; i < C::bits / width; i++)
    store_pack(packs[i], words + int64_t(run) * C::bits + i * width);
  if (run % runs_per_group != 0) return;
  scales[run / runs_per_group] = typename C::T(grid.scale);
  biases[run / runs_per_group] = typename C::T(grid.bias);
}

}  // namespace quantized
}  // namespace mk
