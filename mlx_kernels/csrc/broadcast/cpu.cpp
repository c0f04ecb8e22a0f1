#include "csrc/broadcast/cpu.h"

#include "csrc/broadcast/cpu_kernel.h"
#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cpu/parallel_for.h"

namespace mk::sum_to {

void run_on_cpu(const Problem& problem, const void* a, const void* b, void* output) {
  CpuSum sum = {a,
                b,
                output,
                problem.a,
                problem.b,
                problem.out,
                problem.kept.data(),
                problem.summed.data(),
                int(problem.kept.size()),
                int(problem.summed.size()),
                problem.terms,
                problem.rows,
                problem.columns,
                problem.product,
                problem.across_outputs()};
  int64_t line = problem.kept[0].extent;
  int64_t piece =
      sum.across_outputs ? std::clamp<int64_t>(line / thread_count(), 32, run_length) : 1;
  int64_t pieces = ceil_div(line, piece);
  CpuKernel kernel = selected_sum_to_kernel();
  parallel_for(problem.outputs / line * pieces, piece * problem.terms,
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; i++) {
                   int64_t start = i % pieces * piece;
                   kernel(sum, i / pieces * line + start, std::min(piece, line - start));
                 }
               });
}

}  // namespace mk::sum_to
