// Reads a line's elements: padded, framed, mirrored, windowed, weighted and twiddled as C::In says.
#pragma once

#include "metal/fft/line.h"

namespace mk {
namespace fft {

template <typename C>
struct Reader {
  using In = typename C::In;
  using Element = typename In::Element;
  MK_CONST int parts = In::complex ? 2 : 1;

  const device Element* data;
  const device float* weights;
  const device float* window;
  constant Header* header;
  int position, shift;
  Phase<uint> phase;

  MK_INLINE void start(const thread Line<C>& line) thread {
    data += parts * line.template offset<In>(header->in.offset + line.in);
    position = line.template first_position<In>();
    shift = C::framed && In::pitch == 0 ? header->in.shift + line.frame * header->in.hop : 0;
    if (C::twiddle == twiddle_in) phase = phase_of(uint(line.inner), C::twiddle_length);
  }

  // Whether the line can do without the checks that `Checked` turns on.
  MK_INLINE bool is_inside() const thread {
    if (In::bounds != check_lines) return In::bounds == all_inside;
    return shift >= 0 && shift + In::reach <= header->in.count;
  }

  template <bool Checked>
  MK_INLINE Point element(int i) const thread {
    int at = position + i * In::step;
    if (In::limited && at >= In::limit) return Point{0.0f, 0.0f};
    bool mirrored = In::mirrors && 2 * at > C::n;
    int place = mirrored ? C::n - at : at;
    Point x = !In::cosine                 ? sample<Checked>(shift + place)
              : In::layout == hermitian   ? cosine_bin<Checked>(place)
              : In::layout == folded_real ? sample<Checked>(2 * at)
                                          : sample<Checked>(cosine_sample(place, C::n));
    if (In::layout == split_real) x.im = sample<Checked>(shift + at + C::n).re;
    if (In::layout == folded_real) x.im = sample<Checked>(folded_sample(at, C::n)).re;
    if (In::layout == hermitian && !stands_for_mirror(at, C::n))
      x = Point{x.re * header->edge, 0.0f};
    if (mirrored != In::conjugates) x.im = -x.im;
    if (C::windowed) x = Point{x.re * window_at(at), In::complex ? x.im * window_at(at) : 0.0f};
    if (In::weighted) x = x * point_at(weights, at);
    if (C::twiddle == twiddle_in) x = twiddled(x, phase, i);
    return x;
  }

  // Real elements 2 i and 2 i + 1.
  template <bool Checked>
  MK_INLINE Point pair(int i) const thread {
    if (Checked || !In::aligned)
      return Point{element<Checked>(2 * i).re, element<Checked>(2 * i + 1).re};
    Point x = both_parts(data + shift + 2 * i);
    if (C::windowed) x = Point{x.re * window_at(2 * i), x.im * window_at(2 * i + 1)};
    return x;
  }

 private:
  static MK_INLINE Point both_parts(const device Element* from) {
    float parts[2];
    load_wide<2>(from, parts);
    return Point{parts[0], parts[1]};
  }

  template <bool Checked>
  MK_INLINE Point sample(int index) const thread {
    if (Checked) index = padded_sample(index, header->in.count, In::padding);
    if (Checked && In::padding == pad_zeros && uint(index) >= uint(header->in.count))
      return Point{0.0f, 0.0f};
    const device Element* from =
        data + parts * (index * (In::stride ? In::stride : header->in.stride));
    if (In::complex && In::aligned) return both_parts(from);
    return Point{float(from[0]), In::complex ? float(from[1]) : 0.0f};
  }

  template <bool Checked>
  MK_INLINE Point cosine_bin(int bin) const thread {
    Point x = {sample<Checked>(bin).re * (bin == 0 ? header->first : 1.0f),
               stands_for_mirror(bin, C::n) ? -sample<Checked>(C::n - bin).re : 0.0f};
    return x * conjugate(root_at<float, ScalarMath>(cosine_phase(bin, C::n)));
  }

  MK_INLINE float window_at(int at) const thread {
    if (C::whole_window) return window[at];
    at -= header->window.start;
    return uint(at) < uint(header->window.count) ? window[at * header->window.stride] : 0.0f;
  }
};

}  // namespace fft
}  // namespace mk
