// What the host tells a direct convolution.
#pragma once

#include "metal/fft/params.h"

namespace mk {
namespace fft {

// A filter up to this long is applied directly. Then no sample reaches an output that it is no
// term of, as rounding error or NaN would through a transform.
MK_CONST int most_direct_taps = 64;

// Output t of a row is the sum over k of filter[k] * signal[shift + t - k].
struct DirectHeader {
  Samples signal, filter, out;
  int64_t rows, first_group;
  int32_t shift, unused;
};

template <int Rank>
struct DirectParams {
  DirectHeader header;
  Dim dims[Rank];
};

}  // namespace fft
}  // namespace mk
