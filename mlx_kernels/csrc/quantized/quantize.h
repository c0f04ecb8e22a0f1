#pragma once

#include <optional>

#include "csrc/quantized/encode.h"
#include "mlx/stream.h"

namespace mk::quantized {

// The words, the scales and the biases. As in MLX, they have no gradient.
std::vector<mx::array> quantize(const mx::array& w, const std::optional<mx::array>& signs,
                                const Encoding& encoding, mx::Stream stream);

}  // namespace mk::quantized
