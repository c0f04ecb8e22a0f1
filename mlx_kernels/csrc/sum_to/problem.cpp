#include "sum_to/problem.h"

namespace mk::sum_to {

namespace {

void extend(Dims& dims, Dim dim) {
  Dim& inner = dims.back();
  if (inner.extent == 1) {
    inner = dim;
  } else if (dim.a_stride == inner.a_stride * inner.extent &&
             dim.b_stride == inner.b_stride * inner.extent) {
    inner.extent *= dim.extent;
  } else {
    dims.push_back(dim);
  }
}

}  // namespace

bool Problem::across_outputs() const {
  return summed[0].extent < 16 ||
         (outputs > 1 && std::abs(kept[0].a_stride) < std::abs(summed[0].a_stride));
}

Problem make_problem(const View& a, const View& b, const mx::Shape& shape, Element out) {
  // The real part of a * conj(b) is a sum over the two parts.
  int parts = a.element == Element::c64 ? 2 : 1;
  Problem problem{{{1, 0, 0}}, {{parts, 1, 1}}, a.element, b.element, out, 1, parts};
  if (parts == 2) problem.a = problem.b = Element::f32;
  for (int d = int(shape.size()) - 1; d >= 0; d--) {
    if (a.shape[d] == 1) continue;
    bool kept = shape[d] == a.shape[d];
    extend(kept ? problem.kept : problem.summed,
           {a.shape[d], a.strides[d] * parts, b.strides[d] * parts});
    (kept ? problem.outputs : problem.terms) *= a.shape[d];
  }
  return problem;
}

}  // namespace mk::sum_to
