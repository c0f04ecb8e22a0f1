// Which operand is the matrix, and which way it lies.
#pragma once

#include "csrc/matmul/problem.h"

namespace mk::gemv {

// Makes `a` the matrix and the columns of `b` the vectors. In an outer product, where the output
// is the large array, rows run along its contiguous side instead.
inline matmul::Problem oriented(const matmul::Problem& p) {
  if (p.format) return p.transposed();
  bool outer = p.k * p.terms() < std::min(p.m, p.n);
  bool flip = outer ? p.strides(matmul::role_out).row != 1 : p.m < p.n;
  return flip && !p.has_threshold() ? p.transposed() : p;
}

inline bool runs_along_k(const matmul::Problem& p) {
  if (p.format) return p.quantized_along_k;
  const matmul::Strides& a = p.strides(matmul::role_a);
  return p.m == 1 ||
         (p.k > 1 && a.row != 1 && (a.column == 1 || std::abs(a.column) <= std::abs(a.row)));
}

}  // namespace mk::gemv
