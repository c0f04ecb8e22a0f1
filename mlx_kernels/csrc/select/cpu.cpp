// Gives the threads whole rows, or parts of each of a few long ones. The results are exact either
// way.
#include "csrc/select/cpu.h"

#include "csrc/runtime/cpu/parallel_for.h"
#include "csrc/select/cpu_kernel.h"
#include "csrc/select/tuning.h"

namespace mk::selection {

namespace {

void in_parallel(int parts, void (*run)(const void*, int), const void* context) {
  parallel_for(parts, cpu_tuning.least_part, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; part++) run(context, part);
  });
}

}  // namespace

void run_on_cpu(const Problem& p, const void* const* inputs, void* const* outputs) {
  int64_t length = p.header.length, rows = p.header.rows;
  bool has_second = p.has_where || p.settings.kind == kind_keep_mass;
  int parts = rows >= thread_count()
                  ? 1
                  : std::clamp<int64_t>(length / cpu_tuning.least_part, 1, most_parts);
  CpuSelection job = {static_cast<const char*>(inputs[0]),
                      static_cast<const char*>(inputs[has_second]),
                      outputs,
                      p.settings.kind,
                      p.element,
                      p.bytes(),
                      p.fraction_bits(),
                      p.is_signed(),
                      p.has_where,
                      p.settings.detailed,
                      p.header,
                      p.dims.data(),
                      int(p.dims.size()),
                      p.row_rank,
                      std::min(length, std::max(cpu_tuning.least_capacity, length / 24)),
                      parts,
                      in_parallel};
  int64_t entry_bytes = (p.settings.kind == kind_top ? 5 : 3) * std::max(p.bytes(), 4);
  parallel_for(rows, parts > 1 ? 0 : 2 * length + 256, [&](int64_t begin, int64_t end) {
    selected_selection_kernel()(job, begin, end, thread_scratch(job.list_size() * entry_bytes));
  });
}

}  // namespace mk::selection
