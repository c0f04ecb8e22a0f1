// A convolution with a short filter, computed by its definition.
#pragma once

#include "fft/direct_params.h"
#include "fft/job.h"
#include "runtime/plan.h"

namespace mk::fft {

struct DirectConvolution {
  End signal, filter, out;
  int shift;
  Dims rows;  // innermost first
  int filter_input;

  Plan plan(const GpuLimits& limits) const;
  void run_on_cpu(const void* const* inputs, void* result) const;

 private:
  DirectHeader header() const;
  // Whether the signal's neighbours in memory belong to different rows.
  bool reads_across() const;
};

}  // namespace mk::fft
