// Derivatives of the reductions, as graphs of further reductions and of scale_gap.
#pragma once

#include "reduce/primitive.h"

namespace mk::reduce {

// Tangents and cotangents have the input's rank. Sums have at least float32 precision.
class Derivatives {
 public:
  Derivatives(const std::vector<mx::array>& primals, const Settings& settings, mx::Stream stream);

  // A softmax's tangent is rounded to `dtype` at once. Other results are small, and are not.
  mx::array push_forward(int op, const mx::array& tangent, mx::Dtype dtype) const;
  mx::array pull_back(int op, const mx::array& cotangent) const;
  // What the settings' gradient kernel computes, from ops that have derivatives of their own.
  mx::array unfused(const mx::array& weights) const;

 private:
  // An output's derivative by each selected value is (values - centre) * factor. Only `values` is
  // as large as the input.
  struct Slopes {
    mx::array values;
    std::optional<mx::array> centre;
    mx::array factor;
  };

  Slopes slopes(int op) const;
  mx::array along_slopes(int op, const mx::array& cotangent, mx::Dtype dtype) const;
  mx::array times(const mx::array& a, const mx::array& b) const;
  mx::array slopes_of_product() const;
  mx::array reduced(int op, const mx::array& a, Normalize softmax = no_softmax) const;
  mx::array fused(Normalize gradient, const mx::array& weights, mx::Dtype dtype) const;
  mx::array length(bool inverted) const;
  mx::array count() const;
  mx::Dtype inexact_dtype(const mx::array& a) const;
  mx::array selected(const mx::array& a) const;
  mx::array number(double value) const { return mx::array(value, working_); }
  mx::array working(const mx::array& a) const;

  mx::array x_;
  std::optional<mx::array> where_;
  Settings settings_;
  mx::Stream stream_;
  mx::Dtype working_;
};

std::vector<int> reduced_axes(const Settings& settings, int ndim);

}  // namespace mk::reduce
