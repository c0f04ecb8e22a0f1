// Derivatives of the reductions, as graphs of further reductions and elementwise ops.
#pragma once

#include "reduce/primitive.h"

namespace mk::reduce {

// All arrays here have the input's rank, and at least float32 precision.
class Derivatives {
 public:
  Derivatives(const std::vector<mx::array>& primals, const Settings& settings, mx::Stream stream);

  mx::array push_forward(int op, const mx::array& tangent) const;
  mx::array pull_back(int op, const mx::array& cotangent) const;

 private:
  // The derivative of an output by each of its values, wherever that is selected.
  mx::array slopes(int op) const;
  mx::array slopes_of_product() const;
  mx::array reduced(int op, const mx::array& a, Normalize softmax = no_softmax) const;
  mx::array count() const;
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
