#pragma once

#include <optional>

#include "csrc/select/problem.h"
#include "mlx/stream.h"

namespace mk::selection {

// `where` has the rank of `a`, and only a quantile takes it.
std::vector<mx::array> select(const mx::array& a, const std::optional<mx::array>& where,
                              const Settings& settings, mx::Stream stream);

}  // namespace mk::selection
