#include "csrc/matmul/cpu_product.h"

#include "csrc/matmul/problem.h"
#include "csrc/runtime/cpu/parallel_for.h"

namespace mk::matmul {

CpuProduct describe_for_cpu(const Problem& p, const CpuArrays& arrays) {
  CpuProduct product{};
  for (int role = 0; role < roles; role++) {
    const Operand& operand = p.operands[role];
    product.data[role] = arrays.data[role];
    product.elements[role] = operand.element;
    product.strides[role] = operand.strides;
  }
  if (p.is_transposed) swap_sides(product.data);
  product.element = p.element();
  product.format = p.format, product.quantized_along_k = p.quantized_along_k;
  std::ranges::copy(p.stacks, product.stacks);
  product.term_numbers = arrays.terms;
  product.batch = p.batch.data(), product.batch_rank = p.batch.size();
  product.summed = p.summed.data(), product.summed_rank = p.summed.size();
  product.m = p.m, product.n = p.n, product.k = p.k,
  product.terms = arrays.terms ? arrays.term_count : p.terms();
  product.m_shift = block_shift(p.blocks.m);
  product.n_shift = block_shift(p.blocks.n);
  product.k_shift = block_shift(p.blocks.k);
  product.fill = p.fill, product.threshold = p.threshold, product.has_threshold = p.has_threshold();
  return product;
}

void run_tasks(const CpuKernel& kernel, const CpuProduct& p, int64_t batch_count,
               int64_t task_cost) {
  int64_t tasks = batch_count * ceil_div(p.m, p.task_rows) * ceil_div(p.n, p.task_columns);
  parallel_for(tasks, task_cost, [&](int64_t begin, int64_t end) {
    kernel.run_tasks(p, begin, end, thread_scratch(kernel.scratch_bytes(p)));
  });
}

}  // namespace mk::matmul
