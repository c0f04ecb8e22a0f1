// Maps one operator over broadcast arrays. A run of each input is converted into a buffer, and the
// results are rounded straight into the output.
#include "csrc/elementwise/cpu_kernel.h"
#include "csrc/runtime/simd/math.h"
#include "csrc/runtime/simd/rows.h"
#include "metal/elementwise/operators.h"

namespace mk::MK_ISA {

namespace {

using namespace elementwise;

constexpr int64_t buffer_values = 1024;

template <typename T>
using Buffers = T[most_inputs][buffer_values];

// Reads the inputs of the outputs from `first` on, and returns how many: whole rows, or part of
// one.
template <typename T>
int64_t read_inputs(const CpuJob& job, int64_t first, int64_t end, Buffers<T>& to) {
  const Dim &inner = job.dims[0], &outer = job.dims[job.rank > 1];
  int64_t room = least(buffer_values, end - first), column = first % inner.extent;
  int64_t run = least(room, inner.extent - column), rows = 1;
  if (run == inner.extent && job.rank > 1)
    rows = least(room / run, outer.extent - first / run % outer.extent);
  int64_t at[most_inputs] = {}, index = first;
  for (int d = 0; d < job.rank; index /= job.dims[d++].extent) {
    for (int i = 0; i < most_inputs; i++)
      at[i] += index % job.dims[d].extent * job.dims[d].strides[i];
  }
  for (int i = 0; i < input_count(job.op); i++) {
    with_real_type(job.elements[i], job.inputs[i], [&](auto* data) {
      read_rows(data + at[i],
                {run, inner.strides[i], rows, outer.strides[i], run, 2 * buffer_values}, to[i]);
    });
  }
  return rows * run;
}

template <int Op, typename T>
void write_outputs(const CpuJob& job, int64_t begin, int64_t end) {
  alignas(64) Buffers<T> buffers;
  auto result = [&, parameters = job.parameters](int j) __attribute__((always_inline)) {
    Vec<T> x[input_count(Op) + 1];
    for (int i = 0; i < input_count(Op); i++) x[i] = load(buffers[i] + j);
    if constexpr (takes_pairs(Op)) x[input_count(Op)] = swap_lanes<1>(x[0]);
    return apply<Op, VectorMath>(x, parameters);
  };
  for (int64_t first = begin, count; first < end; first += count) {
    count = read_inputs<T>(job, first, end, buffers);
    with_float_type<T>(job.out_element, [&]<typename Out>(Out*) {
      Out* to = static_cast<Out*>(job.out) + first;
      int j = 0;
      // A gate's steps each wait for the one before, so several vectors go side by side.
      constexpr int together = 4;
      for (; Op >= op_gate && j + together * lanes<T> <= count; j += together * lanes<T>) {
        Vec<T> results[together];
        MK_UNROLL
        for (int i = 0; i < together; i++) results[i] = result(j + i * lanes<T>);
        MK_UNROLL
        for (int i = 0; i < together; i++) store(to + j + i * lanes<T>, results[i]);
      }
      for (; j + lanes<T> <= count; j += lanes<T>) {
        __builtin_prefetch(to + j + 2 * buffer_values, 0, 2);
        store(to + j, result(j));
      }
      if (j < count) store_part(to + j, result(j), count - j);
    });
  }
}

template <int Op = 0>
void run(const CpuJob& job, int64_t begin, int64_t end) {
  if constexpr (Op + 1 < operators) {
    if (job.op != Op) return run<Op + 1>(job, begin, end);
  }
  // There are no complex doubles.
  if constexpr (!takes_pairs(Op)) {
    if (job.out_element == Element::f64) return write_outputs<Op, double>(job, begin, end);
  }
  write_outputs<Op, float>(job, begin, end);
}

}  // namespace

extern const elementwise::CpuKernel elementwise_kernel = run<>;

}  // namespace mk::MK_ISA
