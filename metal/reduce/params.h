// What the host tells a reduction kernel.
#pragma once

#include "metal/portable/language.h"

namespace mk {
namespace reduce {

// A set of them is a bit mask.
enum Operator {
  op_sum,
  op_prod,
  op_min,
  op_max,
  op_absmax,
  op_all,
  op_any,
  op_argmin,
  op_argmax,
  op_mean,
  op_var,
  op_std,
  op_logsumexp,
  operators
};

// An epilogue writes an output for each value, from the state of op_logsumexp. Below, p is the
// softmax. Gradients take the cotangent w as a further input. An extreme's is logsumexp's at a
// temperature of 0: p is shared by the ties. For a spread's or a norm's, that state is the
// variance's, and the gradients of a product and of a norm have their own.
enum Epilogue {
  no_epilogue,
  plain_softmax,         // p
  log_softmax,           // log(p)
  logsumexp_gradient,    // p * w
  min_gradient,          // p * w
  max_gradient,          // p * w
  absmax_gradient,       // p * w * sign(x)
  var_gradient,          // 2 (x - mean) / (n - ddof) * w
  std_gradient,          // the same, over 2 std
  prod_gradient,         // the product of the other values, times w
  softmax_gradient,      // p * (w - sum(p * w))
  log_softmax_gradient,  // w - p * sum(w)
  // These write one output for the row, the sum of p * w, which is the tangent of their reduction.
  logsumexp_tangent,
  min_tangent,
  max_tangent,
  absmax_tangent,
  // Norms have their epsilon for ddof. Where they have a second operand, it takes a mask's place.
  rms_norm,             // x / rms * w
  layer_norm,           // (x - mean) / std * w + second
  rms_norm_gradient,    // for the cotangent w * second
  layer_norm_gradient,  // the same
  epilogues
};

constexpr bool is_weighted(int mode) {
  return mode >= logsumexp_gradient;
}

constexpr bool is_tangent(int mode) {
  return mode >= logsumexp_tangent && mode <= absmax_tangent;
}

constexpr bool walks_again(int mode) {
  return mode != no_epilogue && !is_tangent(mode);
}

// The gradient whose p a tangent has. Other modes stay as they are.
constexpr int gradient_mode(int mode) {
  return is_tangent(mode) ? mode - logsumexp_tangent + logsumexp_gradient : mode;
}

constexpr bool counts_ties(int mode) {
  return gradient_mode(mode) >= min_gradient && gradient_mode(mode) <= absmax_gradient;
}

constexpr bool normalizes(int mode) {
  return mode == rms_norm || mode == layer_norm;
}

constexpr bool is_norm_gradient(int mode) {
  return mode >= rms_norm_gradient;
}

constexpr bool has_second(int mode) {
  return mode >= layer_norm;
}

constexpr bool is_of_spread(int mode) {
  return mode == var_gradient || mode == std_gradient || normalizes(mode);
}

// These have a weight for each value. The others have one for a row, which joins its rule.
constexpr bool weighs_values(int mode) {
  return mode >= softmax_gradient;
}

constexpr bool weighs_rows(int mode) {
  return is_weighted(mode) && !weighs_values(mode);
}

constexpr bool sums_weights(int mode) {
  return weighs_values(mode) && !normalizes(mode);
}

struct Dim {
  int64_t extent;
  int64_t stride;
  int64_t where_stride;
  int64_t weight_stride;
  int64_t out_stride;
};

struct Place {
  int64_t in, where, weight, out;
};

struct Header {
  int64_t outputs;
  int64_t length;  // values for each output
  int64_t share;   // steps of a row that one threadgroup takes
  int64_t splits;
  int64_t first_group;
  float ddof;
  uint32_t misalignment;  // of the input, in elements
};

// The kept dimensions and then the reduced ones, each innermost first.
template <int Rank>
struct Params {
  Header header;
  Dim dims[Rank];
};

// Threadgroup memory and scratch hold a state in this many bytes.
MK_CONST int state_bytes = 40;

}  // namespace reduce
}  // namespace mk
