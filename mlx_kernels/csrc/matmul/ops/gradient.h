#pragma once

#include <functional>

#include "csrc/matmul/ops/primitive.h"

namespace mk::matmul {

// The gradient of one array of a product of matrices. `product` applies the primitive.
mx::array gradient(Role role, const Arguments& forward, const mx::array& cotangent,
                   const std::function<mx::array(Arguments)>& product, mx::Stream stream);

// What is left is linear in each operand and mask.
Arguments without_fill_or_threshold(Arguments arguments);

// A constant that follows the shape of `like`, also under shapeless compile.
mx::array filled_like(const mx::array& like, float value, mx::Dtype dtype, mx::Stream stream);

}  // namespace mk::matmul
