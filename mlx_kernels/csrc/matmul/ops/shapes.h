#pragma once

#include "csrc/matmul/problem.h"

namespace mk::matmul {

// The product's shape. Runs at the call, and again when a shapeless function meets new shapes.
mx::Shape checked_shape(const Settings& settings, const std::vector<mx::array>& inputs);

// Whether `array` changes along a batch axis that `other` is broadcast over.
bool has_more_batches(const mx::array& array, const mx::array& other, int first_axis = 0);

}  // namespace mk::matmul
