// Convolution with a short filter, by its definition.
//
// A threadgroup takes a span of outputs from each of C::rows rows. Their samples and taps go to
// threadgroup memory, and each thread slides the taps over C::run neighbouring outputs in
// registers. The run is odd, which keeps the threads on different banks.
#pragma once

#include "metal/fft/direct_params.h"
#include "metal/math/complex.h"
#include "metal/portable/threads.h"

namespace mk {
namespace fft {

// A thread's row and its place in it. If `Across`, neighbouring threads take neighbouring rows.
template <typename C, bool Across>
struct DirectSeat {
  MK_CONST int lanes = C::threads / C::rows;
  int row, lane;
  bool exists;
  int64_t signal, filter, out;

  static MK_INLINE DirectSeat of(constant DirectParams<C::rank>& params, typename C::Index tile,
                                 uint index) {
    using Index = typename C::Index;
    DirectSeat seat = {int(Across ? index % C::rows : index / lanes),
                       int(Across ? index / C::rows : index % lanes),
                       false,
                       params.header.signal.offset,
                       params.header.filter.offset,
                       0};
    Index rest = tile * C::rows + Index(seat.row);
    seat.exists = rest < Index(params.header.rows);
    rest = seat.exists ? rest : 0;
    MK_UNROLL
    for (int d = 0; d < C::rank; d++) {
      Index extent = Index(params.dims[d].extent);
      int64_t coordinate = int64_t(d + 1 < C::rank ? rest % extent : rest);
      rest /= extent;
      seat.signal += coordinate * params.dims[d].in_stride;
      seat.filter += coordinate * params.dims[d].filter_stride;
      seat.out += coordinate * params.dims[d].out_stride;
    }
    return seat;
  }

  MK_INLINE int slot(int time) const thread { return row * C::row_pitch + time * C::time_pitch; }
};

template <typename Array>
MK_INLINE Complex<float> direct_value(const device typename Array::Element* data, int64_t at) {
  if (!Array::complex) return Complex<float>{float(data[at]), 0.0f};
  return Complex<float>{float(data[2 * at]),
                        (Array::conjugates ? -1.0f : 1.0f) * float(data[2 * at + 1])};
}

// Imaginary parts lie one plane after their real parts.
template <typename C, bool IsComplex>
MK_INLINE void put_parts(threadgroup float* to, Complex<float> value) {
  to[0] = value.re;
  if (IsComplex) to[C::plane] = value.im;
}

template <typename C, bool IsComplex>
MK_INLINE Complex<float> get_parts(const threadgroup float* from) {
  return Complex<float>{from[0], IsComplex ? from[C::plane] : 0.0f};
}

template <typename C>
MK_INLINE void add_term(thread Complex<float>& sum, Complex<float> x, Complex<float> tap) {
  sum.re = fma(x.re, tap.re, sum.re);
  if (C::Signal::complex) sum.im = fma(x.im, tap.re, sum.im);
  if (C::Filter::complex) sum.im = fma(x.re, tap.im, sum.im);
  if (C::Signal::complex && C::Filter::complex) sum.re = fma(-x.im, tap.im, sum.re);
}

template <typename C>
MK_INLINE void direct(const device typename C::Signal::Element* signal,
                      const device typename C::Filter::Element* filter, device float* out,
                      constant DirectParams<C::rank>& params, threadgroup float* memory,
                      Position position) {
  using Index = typename C::Index;
  using Signal = typename C::Signal;
  using Filter = typename C::Filter;
  constexpr bool is_complex = Signal::complex || Filter::complex;
  constexpr int lanes = C::threads / C::rows, span = lanes * C::run, reach = span + C::taps - 1;
  constexpr int loads = (reach + lanes - 1) / lanes;
  constant DirectHeader& header = params.header;
  Index group = Index(header.first_group) + position.group;
  Index spans = Index(header.out.count + span - 1) / span;
  int first_output = int(group % spans) * span,
      first_sample = header.shift + first_output - (C::taps - 1);
  const auto seat = DirectSeat<C, C::in_across>::of(params, group / spans, position.index);
  threadgroup float* taps = memory + C::plane - C::taps * C::rows + seat.row;

  Complex<float> loaded[loads];
  MK_UNROLL
  for (int i = 0; i < loads; i++) {
    int sample = min(max(first_sample + seat.lane + i * lanes, 0), header.signal.count - 1);
    loaded[i] = direct_value<Signal>(
        signal, seat.signal + sample * (C::unit_stride ? 1 : header.signal.stride));
  }
  MK_UNROLL
  for (int i = 0; i < (C::taps + lanes - 1) / lanes; i++) {
    int k = min(seat.lane + i * lanes, C::taps - 1);
    Complex<float> tap = direct_value<Filter>(filter, seat.filter + k * header.filter.stride);
    if (seat.lane + i * lanes < C::taps) put_parts<C, Filter::complex>(taps + k * C::rows, tap);
  }
  MK_UNROLL
  for (int i = 0; i < loads; i++) {
    int time = seat.lane + i * lanes;
    if (uint(first_sample + time) >= uint(header.signal.count))
      loaded[i] = Complex<float>{0.0f, 0.0f};
    if (time < reach) put_parts<C, Signal::complex>(memory + seat.slot(time), loaded[i]);
  }
  barrier();

  int start = seat.lane * C::run;
  Complex<float> sums[C::run] = {}, weights[C::taps];
  MK_UNROLL
  for (int j = 0; j < C::run + C::taps - 1; j++) {
    if (j < C::taps) weights[j] = get_parts<C, Filter::complex>(taps + (C::taps - 1 - j) * C::rows);
    Complex<float> x = get_parts<C, Signal::complex>(memory + seat.slot(start + j));
    MK_UNROLL
    for (int r = 0; r < C::run; r++) {
      if (j >= r && j - r < C::taps) add_term<C>(sums[r], x, weights[j - r]);
    }
  }
  // The zeros outside the signal are no terms, but have made NaN of any tap that is not finite.
  int first = first_sample + start;
  if (first < 0 || first + C::run + C::taps - 1 > header.signal.count) {
    MK_UNROLL
    for (int r = 0; r < C::run; r++) {
      if (sums[r].re == sums[r].re && sums[r].im == sums[r].im) continue;
      sums[r] = Complex<float>{0.0f, 0.0f};
      int end = min(int(C::taps), header.signal.count - first - r);
      MK_NO_UNROLL
      for (int j = max(0, -first - r); j < end; j++)
        add_term<C>(sums[r], get_parts<C, Signal::complex>(memory + seat.slot(start + r + j)),
                    get_parts<C, Filter::complex>(taps + (C::taps - 1 - j) * C::rows));
    }
  }

  barrier();
  MK_UNROLL
  for (int r = 0; r < C::run; r++) put_parts<C, is_complex>(memory + seat.slot(start + r), sums[r]);
  barrier();
  const auto writer = DirectSeat<C, C::out_across>::of(params, group / spans, position.index);
  MK_UNROLL
  for (int r = 0; r < C::run; r++) {
    int time = writer.lane + r * lanes;
    if (!writer.exists || first_output + time >= header.out.count) continue;
    int64_t at = writer.out + (first_output + time) * (C::out_across ? header.out.stride : 1);
    out[is_complex ? 2 * at : at] = memory[writer.slot(time)];
    if (is_complex) out[2 * at + 1] = memory[writer.slot(time) + C::plane];
  }
}

}  // namespace fft
}  // namespace mk
