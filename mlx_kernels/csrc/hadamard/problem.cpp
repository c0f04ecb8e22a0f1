#include "csrc/hadamard/problem.h"

#include <numeric>

#include "csrc/hadamard/cpu_kernel.h"
#include "csrc/hadamard/tuning.h"
#include "csrc/runtime/dims.h"

namespace mk::hadamard {

namespace {

Dims collapsed(const Dims& dims) {
  Dims result;
  for (const Dim& dim : dims) {
    if (dim.extent != 1) extend(result, dim, &Dim::in_stride, &Dim::sign_stride);
  }
  return result;
}

Pass simplified(Pass pass) {
  if (!pass.signs_before && !pass.signs_after) {
    for (Dim& dim : pass.rows) dim.sign_stride = 0;
    for (Dim& dim : pass.columns) dim.sign_stride = 0;
    pass.sign_stride = pass.sign_misalignment = 0;
    pass.sign = Element::f32;
  }
  pass.columns = collapsed(pass.columns);
  pass.rows = collapsed(pass.rows);
  if (pass.rows.empty()) pass.rows.push_back({1, pass.length * pass.column_count(), 0});
  return pass;
}

Pass whole_transform(const Settings& settings, const Views& inputs) {
  const View& x = inputs[0];
  const View* signs = inputs.size() > 1 ? &inputs[1] : nullptr;
  int axis = settings.axis + int(x.shape.size());
  // A complex array is a real one with two columns.
  int parts = part_count(x.element);

  Pass pass{};
  pass.order = settings.factor->order();
  pass.paired = settings.factor->is_paired();
  pass.length = settings.length;
  pass.in = parts == 2 ? Element::f32 : x.element;
  pass.out = result_element(pass.in);
  pass.in_misalignment = x.misalignment;
  pass.in_stride = x.strides[axis] * parts;
  pass.transposed = settings.inverse;
  pass.scale = settings.scale;
  if (signs) {
    pass.sign = signs->element;
    pass.sign_misalignment = signs->misalignment;
    pass.sign_stride = signs->strides.back();
    (settings.inverse ? pass.signs_after : pass.signs_before) = true;
  }

  pass.columns.push_back({parts, 1, 0});
  Dims* dims = &pass.columns;
  AxisOrder order = memory_order(x);
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    if (*d == axis) {
      dims = &pass.rows;
      dims->push_back({x.shape[axis] / pass.length, pass.in_stride * pass.length,
                       pass.sign_stride * pass.length});
    } else {
      bool batched = signs && *d + 1 < int(signs->shape.size()) && signs->shape[*d] > 1;
      dims->push_back({x.shape[*d], x.strides[*d] * parts, batched ? signs->strides[*d] : 0});
    }
  }
  return simplified(pass);
}

Element working_element(const Pass& pass) {
  return pass.out == Element::f64 ? Element::f64 : Element::f32;
}

// Transforms each run of `low` neighbours along the axis.
Pass low_part(Pass pass, int64_t low) {
  pass.rows.insert(pass.rows.begin(),
                   Dim{pass.length / low, pass.in_stride * low, pass.sign_stride * low});
  pass.order = 1;
  pass.length = low;
  pass.out = working_element(pass);
  pass.signs_after = pass.transposed = false;
  pass.scale = 1;
  return simplified(pass);
}

// Transforms across those runs, reading what low_part wrote.
Pass high_part(Pass pass, int64_t low) {
  pass.columns.push_back({low, 0, pass.sign_stride});
  pass.length /= low;
  pass.sign_stride *= low;
  pass.in = working_element(pass);
  pass.in_misalignment = 0;
  pass.signs_before = false;
  int64_t stride = 1;
  for (Dim& dim : pass.columns) dim.in_stride = std::exchange(stride, stride * dim.extent);
  pass.in_stride = std::exchange(stride, stride * pass.length);
  for (Dim& dim : pass.rows) dim.in_stride = std::exchange(stride, stride * dim.extent);
  return simplified(pass);
}

}  // namespace

Factor::Factor(int order, const int8_t* entries)
    : order_(order), paired_(order > 1), entries_(entries, entries + order * order) {
  for (int row = 0; row < order; row++) {
    for (int column = 0; column < order; column++) {
      bool expected = negative(row & -2, column & -2, false) != bool(row & column & 1);
      paired_ &= row / 2 == column / 2 || negative(row, column, false) == expected;
    }
  }
  for (bool transposed : {false, true}) {
    for (int row = 0; row < order; row++) {
      for (int group = 0; group < order / 4; group++) {
        int quad = 0;
        for (int i = 0; i < 4; i++) quad |= negative(row, 4 * group + i, transposed) << i;
        lookups_[transposed].push_back((group % table_groups * 16 + quad) * lookup_unit);
      }
    }
  }
}

int64_t Pass::row_count() const {
  return size_of(rows);
}

int64_t Pass::column_count() const {
  return size_of(columns);
}

bool Pass::in_is_dense() const {
  int64_t stride = 1;
  auto follows = [&](const Dim& dim) {
    return dim.in_stride == std::exchange(stride, stride * dim.extent);
  };
  return std::all_of(columns.begin(), columns.end(), follows) && follows({length, in_stride, 0}) &&
         std::all_of(rows.begin(), rows.end(), follows);
}

Element result_element(Element input) {
  return input < Element::f16 ? Element::f32 : input;
}

std::vector<Pass> make_passes(const Settings& settings, const Views& inputs,
                              const std::function<bool(const Pass&)>& fits) {
  std::vector<Pass> passes;
  Pass rest = whole_transform(settings, inputs);
  while (!fits(rest)) {
    if (rest.run() == 1) throw std::logic_error("[hadamard_transform] No tile fits this GPU.");
    int64_t low = std::min(rest.run() / (rest.order == 1 ? 2 : 1), preferred_low_length);
    while (!fits(low_part(rest, low))) low /= 2;
    while (low < rest.run() && !fits(high_part(rest, low)) && fits(low_part(rest, 2 * low)))
      low *= 2;
    passes.push_back(low_part(rest, low));
    rest = high_part(rest, low);
  }
  passes.push_back(rest);
  return passes;
}

}  // namespace mk::hadamard
