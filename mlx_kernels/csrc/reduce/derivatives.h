// Derivatives of the reductions, as graphs of further reductions and of elementwise ops.
#pragma once

#include "csrc/reduce/rows.h"

namespace mk::reduce {

// Tangents and cotangents have the input's rank.
class Derivatives : Rows {
 public:
  Derivatives(const std::vector<mx::array>& primals, const Settings& settings, mx::Stream stream);

  // Where one kernel gives the tangent, it is rounded to `dtype` at once.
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

  Slopes slopes(int op) const;  // of mean, prod, var or std
  mx::array centred_times(const Slopes& slopes, const mx::array& by, mx::Dtype dtype) const;
  mx::array along_slopes(int op, const mx::array& cotangent, mx::Dtype dtype) const;
  mx::array probabilities() const;
  mx::array shares_of_ties(int op) const;
  mx::array length(bool inverted) const;
  mx::array count() const;
};

}  // namespace mk::reduce
