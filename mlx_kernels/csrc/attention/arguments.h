#pragma once

#include <optional>

#include "csrc/attention/problem.h"

namespace mk::attention {

// q, any cotangent, and k and v or their scales and biases have one dtype.
struct Arguments {
  std::array<std::optional<mx::array>, roles> arrays;  // by Role
  Settings settings;

  const mx::array& operator[](Role role) const { return *arrays[role]; }
  bool has(Role role) const { return arrays[role].has_value(); }
};

// Refuses inputs that do not fit each other. Returns the shapes of the result and of its lse, or of
// the gradients of q, k and v.
std::vector<mx::Shape> checked_shapes(const Settings& settings,
                                      const std::vector<mx::array>& inputs);

}  // namespace mk::attention
