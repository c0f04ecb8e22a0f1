#include "csrc/select/problem.h"

#include <cmath>

#include "csrc/runtime/dims.h"

namespace mk::selection {

int Problem::fraction_bits() const {
  return element == Element::f64    ? 52
         : element == Element::f32  ? 23
         : element == Element::f16  ? 10
         : element == Element::bf16 ? 7
                                    : 0;
}

Problem make_problem(const Settings& settings, const Views& inputs) {
  const View &values = inputs[0], &second = inputs.back();
  mx::SmallVector<Dim, 4> row, others;
  for (int back = 1; back <= int(values.shape.size()); back++) {
    Dim dim = {values.shape.end()[-back], values.strides.end()[-back],
               inputs.size() > 1 ? stride_from_end(second.shape, second.strides, back) : 0};
    if (dim.extent != 1) (back <= settings.row_axes ? row : others).push_back(dim);
  }
  // A quantile does not depend on the order of its row.
  std::ranges::stable_sort(row, {},
                           [](const Dim& dim) { return uint64_t(std::abs(dim.stride) - 1); });
  auto merged = [](const auto& dims) {
    mx::SmallVector<Dim, 4> result = {{1, 1, 0}};
    for (const Dim& dim : dims) extend(result, dim, &Dim::stride, &Dim::second_stride);
    return result;
  };
  row = merged(row), others = merged(others);
  Problem p = {settings,
               values.element,
               second.element,
               values.misalignment,
               inputs.size() > 1 && settings.kind == kind_quantile,
               row,
               int(row.size())};
  p.dims.insert(p.dims.end(), others.begin(), others.end());
  int64_t length = size_of(row);
  int64_t rank =
      is_descending(settings.kind) ? settings.count - 1 : (settings.count + length) % length;
  p.header = {size_of(others), 0, uint64_t(std::ldexp(settings.share, share_bits)),
              uint32_t(length), uint32_t(rank)};
  return p;
}

}  // namespace mk::selection
