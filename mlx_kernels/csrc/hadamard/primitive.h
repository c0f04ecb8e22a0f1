#pragma once

#include "csrc/hadamard/problem.h"

namespace mk::hadamard {

// `signs` has the shape (batch..., axis length), where batch matches the first axes of `a` or is 1.
mx::array transform(const mx::array& a, const std::optional<mx::array>& signs,
                    const Settings& settings, mx::Stream stream);

}  // namespace mk::hadamard
