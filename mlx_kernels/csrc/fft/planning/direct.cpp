#include "csrc/fft/planning/direct.h"

namespace mk::fft {

DirectHeader DirectConvolution::header() const {
  return {signal.samples, filter.samples, out.samples, size_of(rows), 0, shift};
}

bool DirectConvolution::reads_across() const {
  return rows[0].extent > 1 && std::abs(rows[0].in_stride) < std::abs(signal.samples.stride);
}

}  // namespace mk::fft
