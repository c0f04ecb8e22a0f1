// Cuts a matrix's rows into tasks, each for up to eight vectors.
#include "csrc/matmul/gemv/cpu.h"

#include "csrc/matmul/gemv/orientation.h"
#include "csrc/matmul/gemv/tuning.h"
#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cpu/parallel_for.h"

namespace mk::gemv {

using namespace matmul;

namespace {

GemvWalk choose_walk(const Problem& p, bool along_k) {
  auto [row_stride, column_stride] = p.strides(role_a);
  int64_t line = along_k ? p.k : p.m, stride = along_k ? column_stride : row_stride;
  int block = along_k ? p.blocks.k : p.blocks.m;
  if (p.format) return GemvWalk::kept_runs;
  if (line <= (along_k ? cpu_tuning.short_row : cpu_tuning.short_column) && stride == 1 &&
      !p.has(role_lhs_mask) && !p.has(role_rhs_mask) && !p.has(role_out_mask) && !p.has_threshold())
    return GemvWalk::short_lines;
  return block > 0 && block <= cpu_tuning.tiny_block ? GemvWalk::staged : GemvWalk::kept_runs;
}

}  // namespace

void run_on_cpu(Problem p, const CpuArrays& arrays) {
  p = oriented(p);
  CpuProduct product = describe_for_cpu(p, arrays);
  product.along_k = runs_along_k(p);
  product.walk = choose_walk(p, product.along_k);
  product.task_columns = std::min<int64_t>(p.n, 8);
  // A column-major matrix streams best in long pieces, whose sums stay in the first-level cache.
  int64_t most = product.along_k && product.walk != GemvWalk::short_lines
                     ? max_row_rows
                     : max_column_rows / power_above(product.task_columns);
  int64_t tasks = round_up(ceil_div(p.m, most), thread_count());
  product.task_rows = round_up(ceil_div(p.m, tasks), product.along_k ? 16 : 64);
  run_tasks(p.format ? selected_quantized_gemv_kernel() : selected_gemv_kernel(), product,
            p.batch_count(), product.task_rows * (p.k * product.terms + product.task_columns) / 2);
}

}  // namespace mk::gemv
