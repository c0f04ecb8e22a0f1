#pragma once

#include <optional>

#include "csrc/fft/planning/direction.h"

namespace mk::fft {

struct TransformSettings {
  Direction direction;
  int axis;  // from the end, so that it holds under vmap
  // The samples or bins that n was taken from, which must not change under shapeless compile.
  int fixed_samples = 0, fixed_bins = 0;
};

// The input is cropped or padded with zeros to what the direction takes. So is the result, to the
// length of `like`, whose gradient it then is.
mx::array transform(const mx::array& a, const TransformSettings& settings,
                    const std::optional<mx::array>& like, mx::Stream stream);

}  // namespace mk::fft
