// Cuts a matrix's rows into tasks, each for up to eight vectors.
#include "csrc/matmul/gemv/cpu.h"

#include "csrc/matmul/gemv/orientation.h"
#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cpu/parallel_for.h"

namespace mk::gemv {

using namespace matmul;

void run_on_cpu(Problem p, const CpuArrays& arrays) {
  p = oriented(p);
  CpuProduct product = describe_for_cpu(p, arrays);
  product.along_k = runs_along_k(p);
  product.task_columns = std::min<int64_t>(p.n, 8);
  // A column-major matrix streams best in long pieces, whose sums stay in the first-level cache.
  int64_t most =
      product.along_k ? max_row_rows : max_column_rows / power_above(product.task_columns);
  int64_t tasks = round_up(ceil_div(p.m, most), thread_count());
  product.task_rows = round_up(ceil_div(p.m, tasks), product.along_k ? 16 : 64);
  run_tasks(p.format ? selected_quantized_gemv_kernel() : selected_gemv_kernel(), product,
            p.batch_count(), product.task_rows * (p.k * product.terms + product.task_columns) / 2);
}

}  // namespace mk::gemv
