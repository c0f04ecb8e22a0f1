#include "math/magnitude.h"
#include "runtime/rows.h"
#include "runtime/vector_math.h"
#include "scaled_gap/cpu_kernel.h"

namespace mk::MK_ISA {

namespace {

using scaled_gap::CpuJob;

template <typename T>
void write_outputs(const CpuJob& job, int64_t begin, int64_t end) {
  constexpr int64_t most = 1024;
  alignas(64) T x[3][most];
  const scaled_gap::Dim &inner = job.dims[0], &outer = job.dims[job.rank > 1];
  for (int64_t first = begin, count; first < end; first += count) {
    int64_t room = least(most, end - first), column = first % inner.extent;
    int64_t run = least(room, inner.extent - column), rows = 1;
    if (run == inner.extent && job.rank > 1)
      rows = least(room / run, outer.extent - first / run % outer.extent);
    count = rows * run;
    int64_t at[3] = {}, index = first;
    for (int d = 0; d < job.rank; index /= job.dims[d++].extent) {
      for (int i = 0; i < 3; i++) at[i] += index % job.dims[d].extent * job.dims[d].strides[i];
    }
    for (int i = 0; i < 3; i++) {
      with_real_type(job.elements[i], job.inputs[i], [&](auto* data) {
        read_rows(data + at[i], {run, inner.strides[i], rows, outer.strides[i], run, 2 * most},
                  x[i]);
      });
    }
    if constexpr (std::is_same_v<T, float>) {
      for (int j = 0; job.exponent != 0 && j < count; j += lanes<T>) {
        Vec<T> z = load(x[0] + j);
        store(
            x[0] + j,
            Magnitude<Vec<T>, VectorMath>::of({z, swap_lanes<1>(z)}).times_power(job.exponent).re);
      }
    }
    auto result = [&, selects = job.elements[2] == Element::boolean](int j) {
      Vec<T> gap = load(x[0] + j) - load(x[1] + j), factor = load(x[2] + j);
      return selects ? (factor != 0 ? gap : Vec<T>{}) : gap * factor;
    };
    with_float_type<T>(job.out_element, [&]<typename Out>(Out*) {
      Out* to = static_cast<Out*>(job.out) + first;
      int j = 0;
      for (; j + lanes<T> <= count; j += lanes<T>) {
        __builtin_prefetch(to + j + 2 * most, 0, 2);
        store(to + j, result(j));
      }
      if (j < count) store_part(to + j, result(j), count - j);
    });
  }
}

void run(const CpuJob& job, int64_t begin, int64_t end) {
  (job.out_element == Element::f64 ? write_outputs<double> : write_outputs<float>)(job, begin, end);
}

}  // namespace

extern const scaled_gap::CpuKernel scaled_gap_kernel = run;

}  // namespace mk::MK_ISA
