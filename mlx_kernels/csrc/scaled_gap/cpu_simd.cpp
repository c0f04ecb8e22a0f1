#include "runtime/runs.h"
#include "scaled_gap/cpu_kernel.h"

namespace mk::MK_ISA {

namespace {

using scaled_gap::CpuJob;

template <typename T>
void write_outputs(const CpuJob& job, int64_t begin, int64_t end) {
  constexpr int64_t most = 512;
  T x[3][most];
  for (int64_t first = begin, count; first < end; first += count) {
    count = least(least(most, end - first), job.dims[0].extent - first % job.dims[0].extent);
    int64_t at[3] = {}, index = first;
    for (int d = 0; d < job.rank; index /= job.dims[d++].extent) {
      for (int i = 0; i < 3; i++) at[i] += index % job.dims[d].extent * job.dims[d].strides[i];
    }
    for (int i = 0; i < 3; i++) {
      int64_t stride = job.dims[0].strides[i];
      with_real_type(job.elements[i], job.inputs[i], [&](auto* data) {
        read_run(data + at[i], stride, stride == 0 ? 1 : count, x[i]);
      });
      for (int j = 1; stride == 0 && j < count; j++) x[i][j] = x[i][0];
    }
    for (int j = 0; j < count; j++) x[0][j] = (x[0][j] - x[1][j]) * x[2][j];
    with_float_type<T>(job.out_element, [&]<typename Out>(Out*) {
      write_run(x[0], count, static_cast<Out*>(job.out) + first);
    });
  }
}

void run(const CpuJob& job, int64_t begin, int64_t end) {
  (job.out_element == Element::f64 ? write_outputs<double> : write_outputs<float>)(job, begin, end);
}

}  // namespace

extern const scaled_gap::CpuKernel scaled_gap_kernel = run;

}  // namespace mk::MK_ISA
