#pragma once

#include "csrc/fft/ops/framing.h"

namespace mk::fft {

using StftArguments = FramingArguments<mx::array>;

// The window and the filterbank are float32.
mx::array short_time(const StftArguments& arguments, const Framing& framing, mx::Stream stream);

}  // namespace mk::fft
