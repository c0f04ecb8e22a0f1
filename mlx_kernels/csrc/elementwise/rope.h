#pragma once

#include <optional>

#include "csrc/runtime/view.h"
#include "mlx/stream.h"

namespace mk::rope {

// The arguments are those of mx::fast::rope, with exactly one of `base` and `freqs`.
mx::array rope(const mx::array& x, int dims, bool traditional, std::optional<double> base,
               double scale, const mx::array& offset, const std::optional<mx::array>& freqs,
               mx::Stream stream);

}  // namespace mk::rope
