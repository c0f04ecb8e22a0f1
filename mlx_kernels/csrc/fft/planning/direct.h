// A convolution with a short filter, computed by its definition.
#pragma once

#include "csrc/fft/planning/job.h"
#include "metal/fft/direct_params.h"

namespace mk::fft {

struct DirectConvolution {
  End signal, filter, out;
  int shift;
  Dims rows;  // innermost first
  int filter_input;

  DirectHeader header() const;
  // Whether the signal's neighbours in memory belong to different rows.
  bool reads_across() const;
};

}  // namespace mk::fft
