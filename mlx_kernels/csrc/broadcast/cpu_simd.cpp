// The sum to a shape, as plain sums in float64, which cost little beside reading two arrays.
#include "csrc/broadcast/cpu_kernel.h"
#include "csrc/runtime/simd/runs.h"

namespace mk::MK_ISA {

namespace {

using sum_to::CpuSum;
using sum_to::Dim;
using sum_to::Place;
using sum_to::run_length;

Place walk(const Dim* dims, int rank, int64_t index, Place at) {
  for (int d = 0; d < rank; d++) {
    at.a += index % dims[d].extent * dims[d].a_stride;
    at.b += index % dims[d].extent * dims[d].b_stride;
    at.row += index % dims[d].extent * dims[d].row_step;
    at.column += index % dims[d].extent * dims[d].column_step;
    index /= dims[d].extent;
  }
  return at;
}

template <typename T>
void add_products(const CpuSum& sum, Place at, const Dim& along, int count, double* totals) {
  if (at.row >= sum.rows || at.column >= sum.columns) return;
  if (along.row_step) count = least<int64_t>(count, ceil_div(sum.rows - at.row, along.row_step));
  if (along.column_step)
    count = least<int64_t>(count, ceil_div(sum.columns - at.column, along.column_step));
  T a[run_length], b[run_length];
  with_real_type(sum.a_element, sum.a,
                 [&](auto* data) { read_run(data + at.a, along.a_stride, count, a); });
  if (!sum.product) {
    for (int i = 0; i < count; i++) totals[i] += a[i];
    return;
  }
  with_real_type(sum.b_element, sum.b,
                 [&](auto* data) { read_run(data + at.b, along.b_stride, count, b); });
  for (int i = 0; i < count; i++) totals[i] += a[i] * b[i];
}

template <typename T>
void write(const CpuSum& sum, int64_t first, int count, const double* totals) {
  T rounded[run_length];
  for (int i = 0; i < count; i++) rounded[i] = totals[i];
  with_float_type<T>(sum.out_element, [&]<typename Out>(Out*) {
    convert_run(rounded, count, static_cast<Out*>(sum.out) + first);
  });
}

void sum_outputs(const CpuSum& sum, int64_t first, int count) {
  auto* add = sum.a_element == Element::f64 ? add_products<double> : add_products<float>;
  double totals[run_length] = {};
  for (int i = 0; i < (sum.across_outputs ? 1 : count); i++) {
    Place start = walk(sum.kept, sum.kept_rank, first + i, {});
    if (sum.across_outputs) {
      for (int64_t term = 0; term < sum.terms; term++) {
        add(sum, walk(sum.summed, sum.summed_rank, term, start), sum.kept[0], count, totals);
      }
      continue;
    }
    double partials[run_length] = {};
    for (int64_t term = 0, run; term < sum.terms; term += run) {
      run = least<int64_t>(run_length, sum.summed[0].extent - term % sum.summed[0].extent);
      add(sum, walk(sum.summed, sum.summed_rank, term, start), sum.summed[0], run, partials);
    }
    for (int j = 0; j < least<int64_t>(run_length, sum.summed[0].extent); j++)
      totals[i] += partials[j];
  }
  (sum.out_element == Element::f64 ? write<double> : write<float>)(sum, first, count, totals);
}

}  // namespace

extern const sum_to::CpuKernel sum_to_kernel = sum_outputs;

}  // namespace mk::MK_ISA
