#include "csrc/broadcast/problem.h"

#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/dims.h"

namespace mk::sum_to {

namespace {

void add(Dims& dims, const Dim& dim) {
  extend(dims, dim, &Dim::a_stride, &Dim::b_stride, &Dim::row_step, &Dim::column_step);
}

}  // namespace

bool Problem::across_outputs() const {
  return summed[0].extent < 16 ||
         (outputs > 1 && std::abs(kept[0].a_stride) < std::abs(summed[0].a_stride));
}

Problem sum_of_shares(int64_t shares, int64_t outputs, Element out) {
  return {{{outputs, 1, 1}},
          {{shares, outputs, outputs}},
          Element::f32,
          Element::f32,
          out,
          outputs,
          shares,
          false};
}

Problem make_problem(const View& a, const View* b, const mx::Shape& shape, Blocks blocks,
                     Element out) {
  // The real part of a * conj(b) is a sum over the two parts.
  int parts = part_count(a.element);
  const View& other = b ? *b : a;
  Problem problem{{{1}}, {{parts, 1, 1}}, a.element, other.element, out, 1, parts, b != nullptr};
  if (parts == 2) problem.a = problem.b = Element::f32;
  int rank = shape.size();
  for (int d = rank - 1; d >= 0; d--) {
    int64_t extent = a.shape[d];
    int64_t block = shape[d] == 1 ? extent : blocks.from_end(rank - d);
    Dim element = {block, a.strides[d] * parts, other.strides[d] * parts};
    if (block > 1 && extent % block != 0) {
      (d == rank - 1 ? problem.columns : problem.rows) = extent;
      (d == rank - 1 ? element.column_step : element.row_step) = 1;
    }
    if (block != 1) add(problem.summed, element);
    if (shape[d] != 1) {
      add(problem.kept,
          {shape[d], element.a_stride * block, element.b_stride * block,
           uint32_t(element.row_step * block), uint32_t(element.column_step * block)});
    }
    problem.outputs *= shape[d];
    problem.terms *= block;
  }
  return problem;
}

}  // namespace mk::sum_to
