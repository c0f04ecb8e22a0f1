// What the host tells the elementwise kernel.
#pragma once

#include "metal/portable/language.h"

namespace mk {
namespace elementwise {

// csrc/elementwise/ops.h says what each computes.
enum Operator {
  op_multiply,
  op_subtract,
  op_add,
  op_scale_difference,
  op_keep,
  op_scale_by_ratio,
  op_scale_by_magnitude,
  op_gate,
  op_gate_slope_by_gate,
  op_gate_slope_by_input,
  operators
};

MK_CONST int most_inputs = 3;

constexpr int input_count(int op) {
  return op == op_scale_difference || op == op_scale_by_ratio || op > op_gate ? 3 : 2;
}

constexpr bool takes_pairs(int op) {
  return op == op_scale_by_magnitude;
}

// An operator's constants.
struct Parameters {
  float a, b, c, d;
};

struct Dim {
  int64_t extent;
  int64_t strides[most_inputs];
};

struct Header {
  int64_t size;
  int64_t first_group;
  Parameters parameters;
};

// Innermost first. The output is dense in this order.
template <int Rank>
struct Params {
  Header header;
  Dim dims[Rank];
};

}  // namespace elementwise
}  // namespace mk
