// Writes a line's elements: twiddled, weighted, scaled, folded and cropped as C::Out says.
#pragma once

#include "metal/fft/line.h"

namespace mk {
namespace fft {

template <typename C>
struct Writer {
  using Out = typename C::Out;
  using Element = typename Out::Element;
  MK_CONST int parts = Out::complex ? 2 : 1;

  device Element* data;
  const device float* weights;
  constant Header* header;
  threadgroup float* powers;  // the line's, if they go on to a filterbank
  int position, shift;
  bool mirrors;
  Phase<uint> phase;

  MK_INLINE void start(const thread Line<C>& line) thread {
    data += parts * (header->out.offset + line.template offset<Out>(line.out));
    position = line.template first_position<Out>();
    shift = Out::hops ? header->out.shift + line.frame * header->out.hop : 0;
    mirrors = Out::mirrors && stands_for_mirror(line.inner, Out::period);
    if (C::twiddle == twiddle_out) phase = phase_of(uint(line.inner), C::twiddle_length);
  }

  MK_INLINE void element(int i, Point x) const thread {
    int at = position + i * Out::step;
    if (Out::limited && at >= Out::limit) return;
    if (C::twiddle == twiddle_out) x = twiddled(x, phase, i);
    if (Out::weighted)
      x = x * (C::chirped ? conjugate(point_at(weights, at)) : point_at(weights, at));
    if (Out::scales) x = scaled(x, header->scale);
    bool mirrored = Out::mirrors && 2 * at > C::n;
    if (mirrored && !mirrors) return;
    if (mirrored != Out::conjugates) x.im = -x.im;
    if (Out::layout == hermitian && !stands_for_mirror(at, C::n))
      x = Point{x.re * header->edge, 0.0f};
    if (C::has_power) x.re = magnitude_to<C::whole_power, ScalarMath>(x, header->power);
    if (C::has_bank) {
      powers[at] = x.re;
      return;
    }
    int place = mirrored ? C::n - at : at;
    if (Out::cosine && Out::layout == hermitian) return put_cosine_bin(place, x);
    if (Out::layout == folded_real) {
      put(2 * at, x);
      return put(folded_sample(at, C::n), Point{x.im, 0.0f});
    }
    put(Out::cosine ? cosine_sample(place, C::n) : place, x);
    if (Out::layout == split_real) put(at + C::n, Point{x.im, 0.0f});
  }

  // Real elements 2 i and 2 i + 1.
  MK_INLINE void pair(int i, Point x) const thread {
    if (Out::aligned && Out::bounds == all_inside) {
      put_both(scaled(x, header->scale), data + 2 * i);
    } else {
      element(2 * i, Point{x.re, 0.0f});
      element(2 * i + 1, Point{x.im, 0.0f});
    }
  }

  // The gradient of samples that a transform left out.
  MK_INLINE void fill_rest(int lane) const thread {
    if (!Out::fills || position != 0 || lane >= C::lanes) return;
    for (uint at = uint(Out::reach + lane); at < uint(header->out.count); at += C::lanes)
      put(int(at), Point{0.0f, 0.0f});
  }

 private:
  static MK_INLINE void put_both(Point x, device Element* to) {
    float parts[2] = {x.re, x.im};
    store_wide<2>(parts, to);
  }

  MK_INLINE void put_cosine_bin(int bin, Point x) const thread {
    x = x * root_at<float, ScalarMath>(cosine_phase(bin, C::n));
    put(bin, Point{x.re * (bin == 0 ? header->first : 1.0f), 0.0f});
    if (stands_for_mirror(bin, C::n)) put(C::n - bin, Point{-x.im, 0.0f});
  }

  MK_INLINE void put(int at, Point x) const thread {
    if (Out::hops && at < header->out.first) return;
    if (Out::bounds != all_inside && shift + at >= header->out.count) return;
    device Element* to =
        data + parts * ((shift + at) * (Out::stride ? Out::stride : header->out.stride));
    if (Out::complex) return put_both(x, to);
    *to = Element(x.re);
  }
};

}  // namespace fft
}  // namespace mk
