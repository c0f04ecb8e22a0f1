// A filterbank on powers in threadgroup memory. Its rows are mostly zero, so each has a band.
#pragma once

#include "metal/fft/line.h"

namespace mk {
namespace fft {

// A simdgroup finds where a row's nonzero weights start and end.
template <typename C>
MK_INLINE void find_bands(const device float* bank, device int* bands, constant Filterbank& shape,
                          threadgroup float*, Position position) {
  int first = shape.bins, end = 0;
  for (int bin = int(position.index); bin < shape.bins; bin += simd_lanes) {
    if (bank[position.group * shape.row_stride + bin * shape.stride] == 0.0f) continue;
    first = min(first, bin);
    end = bin + 1;
  }
  MK_UNROLL
  for (int mask = 1; mask < simd_lanes; mask *= 2) {
    first = min(first, shuffle_xor(first, mask));
    end = max(end, shuffle_xor(end, mask));
  }
  if (position.index == 0) store_pack(Pack<int, 2>{{first, end}}, bands + 2 * position.group);
}

// Neighbouring threads take neighbouring frames, which share their weights.
template <typename C>
MK_INLINE void apply_filterbank(const threadgroup float* powers, const device float* bank,
                                const device int* bands, device float* out,
                                constant Params<C::rank>& params, Position position) {
  constant Filterbank& shape = params.header.bank;
  Seat seat = seat_of<C, true>(position);
  Line<C> line = Line<C>::at(params, position, seat);
  if (!line.exists || seat.lane >= C::lanes) return;
  powers += seat.line * C::power_pitch;
  for (int row = seat.lane; row < shape.rows; row += C::lanes) {
    Pack<int, 2> band = load_pack<2>(bands + 2 * row);
    const device float* weights = bank + row * shape.row_stride;
    float total = 0.0f;
    MK_NO_UNROLL
    for (int first = band.values[0]; first < band.values[1]; first += C::bank_step) {
      MK_UNROLL
      for (int i = 0; i < C::bank_step; i++) {
        int bin = first + i;
        if (bin < band.values[1])
          total = fma(weights[bin * (C::dense_bank ? 1 : shape.stride)], powers[bin], total);
      }
    }
    if (shape.floor != 0.0f) total = floored_log10<ScalarMath>(total, float(shape.floor));
    out[line.out + row * params.header.out.stride] = total;
  }
}

}  // namespace fft
}  // namespace mk
