#pragma once

#include <optional>

#include "mlx/stream.h"
#include "reduce/problem.h"

namespace mk::reduce {

// One result for each operator in the settings, in their order. `name` opens error messages.
// `weights` go with the gradients among Normalize, and broadcast to `a`.
std::vector<mx::array> reduce(const char* name, const mx::array& a,
                              const std::optional<mx::array>& where, const Settings& settings,
                              mx::Stream stream,
                              const std::optional<mx::array>& weights = std::nullopt);

}  // namespace mk::reduce
