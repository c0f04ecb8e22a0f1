// Cuts a product into tasks, each of which packs its own columns of b once.
#include "csrc/matmul/gemm/cpu.h"

#include "csrc/matmul/gemm/tuning.h"
#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cpu/parallel_for.h"

namespace mk::gemm {

using namespace matmul;

void run_on_cpu(Problem p, const CpuArrays& arrays) {
  if (p.strides(role_out).column != 1) p = p.transposed();
  CpuProduct product = describe_for_cpu(p, arrays);

  int64_t depth = std::max<int64_t>(p.k * product.terms, 1),
          wanted = cpu_tuning.tasks_per_thread * thread_count();
  product.task_columns =
      std::clamp<int64_t>(power_below(cpu_tuning.packed_values * (p.format ? 2 : 1) / depth),
                          cpu_tuning.fewest_columns, cpu_tuning.most_columns);
  product.task_columns = std::min(product.task_columns, round_up(p.n, 32));
  auto column_tasks = [&] { return p.batch_count() * ceil_div(p.n, product.task_columns); };
  while (column_tasks() < wanted && product.task_columns > std::min<int64_t>(p.m, 256) &&
         product.task_columns % 64 == 0)
    product.task_columns /= 2;
  // Equal tasks, and as many for each thread.
  int64_t count = ceil_div(p.n, product.task_columns);
  if (p.batch_count() == 1 && count > thread_count()) count = round_up(count, thread_count());
  bool has_masks = p.has(role_out_mask) || p.has(role_rhs_mask);
  product.task_columns = round_up(ceil_div(p.n, count), has_masks ? 32 : 16);
  // Neighbouring tasks on one thread share their packed columns.
  product.task_rows = round_up(ceil_div(p.m, ceil_div(wanted, column_tasks())), 64);
  run_tasks(selected_gemm_kernel(), product, p.batch_count(),
            product.task_rows * product.task_columns * (1 + depth / 16));
}

}  // namespace mk::gemm
