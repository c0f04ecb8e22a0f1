#pragma once

#include <optional>

#include "csrc/reduce/problem.h"
#include "mlx/stream.h"

namespace mk::reduce {

// One result for each operator in the settings, in their order. `name` opens error messages.
// `weights` go with the gradients among Epilogue, and broadcast to `a`.
std::vector<mx::array> reduce(const char* name, const mx::array& a,
                              const std::optional<mx::array>& where, const Settings& settings,
                              mx::Stream stream,
                              const std::optional<mx::array>& weights = std::nullopt);

}  // namespace mk::reduce
