// Chooses between the GEMM and the GEMV on the CPU. Indices can be read here, so rows that share an
// expert, and terms that share an output, become products of their own.
#include "csrc/matmul/ops/cpu_task.h"

#include "csrc/broadcast/cpu.h"
#include "csrc/matmul/cpu_product.h"
#include "csrc/matmul/gemm/cpu.h"
#include "csrc/matmul/gemv/cpu.h"
#include "csrc/matmul/ops/tuning.h"
#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cpu/parallel_for.h"

namespace mk::matmul {

namespace {

CpuArrays moved(CpuArrays arrays, const Problem& p, const BatchDim& dim, int64_t steps) {
  for (int role = 0; role < roles; role++) {
    if (arrays.data[role])
      arrays.data[role] += steps * dim.strides[role] * info(p.operands[role].element).bytes;
  }
  return arrays;
}

void run_whole(const Problem& p, const CpuArrays& arrays) {
  int most = p.format && p.quantized_along_k ? vector_limits.quantized_on_cpu : vector_limits.usual;
  (suits_gemm(p, most) ? gemm::run_on_cpu : gemv::run_on_cpu)(p, arrays);
}

// So few outputs would leave threads idle.
bool splits_k(const Problem& p) {
  auto [row, column] = p.strides(role_out);
  bool is_dense = (p.m - 1) * row + (p.n - 1) * column + 1 == p.m * p.n;
  return p.m * p.n <= cpu_splitting.most_outputs && p.k >= 2 * cpu_splitting.least_depth &&
         is_dense && p.batch.empty() && p.summed.empty() && p.element() != Element::f64;
}

void run_kernel(const Problem& p, const CpuArrays& arrays) {
  if (!splits_k(p)) return run_whole(p, arrays);
  int64_t depth =
      std::max(cpu_splitting.least_depth, round_up(p.k / cpu_splitting.most_splits, split_unit));
  BatchDim splits = splits_of_k(p, depth);
  std::vector<float> sums(splits.extent * p.m * p.n);
  Problem part = p;
  part.operands[role_out].element = Element::f32;
  CpuArrays first = arrays;
  first.data[role_out] = reinterpret_cast<char*>(sums.data());
  parallel_for(splits.extent, depth * p.m * p.n, [&](int64_t begin, int64_t end) {
    Problem own = part;
    for (int64_t split = begin; split < end; split++) {
      own.k = std::min(depth, p.k - split * depth);
      own.fill = split == 0 ? p.fill : 0;
      run_whole(own, moved(first, own, splits, split));
    }
  });
  sum_to::run_on_cpu(sum_to::sum_of_shares(splits.extent, p.m * p.n, p.operands[role_out].element),
                     sums.data(), sums.data(), const_cast<char*>(arrays.data[role_out]));
}

void run_segments(const Problem& p, const CpuArrays& arrays) {
  const BatchDim& rows = p.batch[0];
  int bytes = info(p.operands[role_b_index].element).bytes;
  auto index = [&](int64_t row) {
    return arrays.data[role_b_index] + row * rows.strides[role_b_index] * bytes;
  };
  for (int64_t first = 0, end; first < rows.extent; first = end) {
    for (end = first + 1; end < rows.extent && !std::memcmp(index(first), index(end), bytes);)
      end++;
    Problem segment = with_joined_rows(p, end - first);
    segment.batch.clear();
    run_kernel(segment, moved(arrays, p, rows, first));
  }
}

// The last batch dimension is taken first, until only the output's stack is left.
void run_scatter(Problem p, const CpuArrays& arrays) {
  BatchDim dim = p.batch.back();
  p.batch.pop_back();
  auto* order = reinterpret_cast<const int64_t*>(arrays.data[role_order]);
  auto [row_stride, column_stride] = p.strides(role_order);
  std::vector<int64_t> terms;
  for (int64_t matrix = 0, row = 0, rows = p.terms(); matrix < dim.extent; matrix++) {
    CpuArrays own = moved(arrays, p, dim, matrix);
    if (!p.batch.empty()) {
      run_scatter(p, own);
      continue;
    }
    for (terms.clear(); row < rows && order[row * row_stride] <= matrix; row++) {
      if (order[row * row_stride] == matrix)
        terms.push_back(order[row * row_stride + column_stride]);
    }
    Problem sum = p;
    int64_t count = terms.size();
    if (count == 0 || (p.joins_terms() && terms.back() - terms[0] + 1 == count)) {
      if (count > 0) own = moved(own, p, p.summed[0], terms[0]);
      sum.k = count;
      sum.summed.clear();
    } else {
      own.terms = terms.data(), own.term_count = count;
    }
    run_kernel(sum, own);
  }
}

}  // namespace

void run_product(const Problem& p, const void* const* inputs, void* output) {
  CpuArrays arrays{};
  for (int role = 0; role < role_out; role++) {
    if (p.has(Role(role)))
      arrays.data[role] = static_cast<const char*>(inputs[p.operands[role].input]);
  }
  arrays.data[role_out] = static_cast<char*>(output);
  if (p.scatters()) return run_scatter(p, arrays);
  (p.joins_rows() ? run_segments : run_kernel)(p, arrays);
}

}  // namespace mk::matmul
