// A reduction with its layouts, for the GPU and the CPU alike.
#pragma once

#include "csrc/runtime/view.h"
#include "metal/reduce/params.h"

namespace mk::reduce {

struct Settings {
  uint64_t axes;  // bit i is axis -1 - i, so that it holds under vmap
  uint32_t ops;
  Epilogue epilogue;
  bool keepdims;
  double ddof;
  // The result's type for sum and prod, for the extremes, and for the rest.
  Element sum_out, ordered_out, real_out;

  bool wants(int op) const { return ops >> op & 1; }
  bool walks_again() const { return reduce::walks_again(epilogue); }
  bool reduces(int axis, int ndim) const {
    return ndim - 1 - axis < 64 && axes >> (ndim - 1 - axis) & 1;
  }
  bool has_where(size_t inputs) const {
    return inputs - is_weighted(epilogue) - has_second(epilogue) > 1;
  }
  Element out(int op) const;
  void give(Element result) { sum_out = ordered_out = real_out = result; }
  // Sets the result types that MLX has for this input.
  void promote(Element input);
  // These reduce the two parts of a complex input apart.
  bool is_linear() const { return (ops & ~(1u << op_sum | 1u << op_mean)) == 0; }
  // Whether one kernel gives the results for this input. Python puts the others together.
  bool takes(Element input) const;
  // These settings, with a complex result as the floats that kernels write.
  Settings of_parts() const;
};

using Dims = mx::SmallVector<Dim, 4>;

// Both lists are innermost first, with at least one entry.
struct Problem {
  Dims kept, reduced;
  int64_t outputs, length;
  Element in, where, weight;  // `in` is complex only if the operators need both parts at once
  int misalignment, where_misalignment, weight_misalignment;  // in elements
  bool has_where;                                             // or a second operand in its place
  bool aligned;  // to a whole element, which a view of floats as complex values need not be

  // Whether neighbours in memory belong to different outputs.
  bool across() const;
};

// Results have the input's order in memory. There is a stride for each of the input's axes.
mx::Strides result_strides(const Settings& settings, const View& input);

// The inputs are the values, then `where` or a norm's second operand, and then the weights.
Problem make_problem(const Settings& settings, const Views& inputs);

inline bool is_floating(Element element) {
  return element >= Element::f16;
}

inline bool is_signed(Element element) {
  return element >= Element::i8;
}

// The bits of an integer type's largest value.
inline int value_bits(Element element) {
  return element == Element::boolean ? 1 : 8 * info(element).bytes - is_signed(element);
}

}  // namespace mk::reduce
