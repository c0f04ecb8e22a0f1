// The one primitive behind every elementwise op.
#pragma once

#include "csrc/elementwise/problem.h"
#include "mlx/stream.h"

namespace mk::elementwise {

// A call's inputs, as the rules for its derivatives see them.
struct Call {
  std::vector<mx::array> x;
  Parameters parameters;
  mx::Dtype dtype;  // that the rule should give
  mx::Stream stream;
};

// An op gives one of the two.
struct Derivatives {
  // The derivative by one input, times `change`: a tangent, or the result's cotangent.
  mx::array (*slope_times)(const Call& call, int input, const mx::array& change) = nullptr;
  // The op itself, from other ops that have derivatives.
  mx::array (*formula)(const Call& call) = nullptr;
};

mx::array map(Operator op, const Call& call, Derivatives derivatives);

}  // namespace mk::elementwise
