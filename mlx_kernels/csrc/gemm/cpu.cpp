// Cuts a product into tasks, each of which packs its own columns of b once.
#include "gemm/cpu.h"

#include "masked/cpu_product.h"
#include "runtime/arithmetic.h"
#include "runtime/parallel.h"

namespace mk::gemm {

using namespace masked;

void run_on_cpu(Problem p, const void* const* inputs, void* output) {
  if (p.strides(role_out).column != 1) p = p.transposed();
  CpuProduct product = describe_for_cpu(p, inputs, output);

  // Rows of a are packed again for each task, so tasks are as wide as a share of cache allows.
  constexpr int64_t packed_values = 1 << 20;
  int64_t depth = std::max<int64_t>(p.k * p.terms(), 1), wanted = 2 * thread_count();
  product.task_columns = std::clamp<int64_t>(power_below(packed_values / depth), 32, 512);
  product.task_columns = std::min(product.task_columns, round_up(p.n, 32));
  auto column_tasks = [&] { return p.batch_count() * ceil_div(p.n, product.task_columns); };
  while (column_tasks() < wanted && product.task_columns > std::min<int64_t>(p.m, 256) &&
         product.task_columns % 64 == 0)
    product.task_columns /= 2;
  // Neighbouring tasks on one thread share their packed columns.
  product.task_rows = round_up(ceil_div(p.m, ceil_div(wanted, column_tasks())), 64);
  run_tasks(selected_gemm_kernel(), product, p.batch_count(),
            product.task_rows * product.task_columns * (1 + depth / 16));
}

}  // namespace mk::gemm
