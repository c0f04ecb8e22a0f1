// A reduction's input, with the steps from which its derivatives are built.
#pragma once

#include "csrc/reduce/primitive.h"

namespace mk::reduce {

std::vector<int> reduced_axes(const Settings& settings, int ndim);

// Every array here has the input's rank. Sums have at least float32 precision.
struct Rows {
  Rows(mx::array x, std::optional<mx::array> where, const Settings& settings, mx::Stream stream);

  // Reduces the selected values of `a` over the same axes.
  mx::array reduced(int op, const mx::array& a, Epilogue epilogue = no_epilogue) const;
  // One of the kernels for a gradient or a tangent, on the input.
  mx::array fused(Epilogue gradient, const mx::array& weights, mx::Dtype dtype) const;
  // Zero where the input is not selected.
  mx::array selected(const mx::array& a) const;
  // `a` may be complex in these two.
  mx::array times(const mx::array& a, const mx::array& b) const;
  mx::array keep(const mx::array& a, const mx::array& kept) const;
  mx::Dtype working_dtype(const mx::array& a) const;
  mx::Dtype inexact_dtype(const mx::array& a) const;
  mx::array number(double value) const { return mx::array(value, working_); }

  mx::array x_;
  std::optional<mx::array> where_;
  Settings settings_;
  mx::Stream stream_;
  mx::Dtype working_;
};

}  // namespace mk::reduce
