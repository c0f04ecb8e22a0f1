// Cuts attention into tasks. How it is cut depends on its shape alone, and so do its sums.
#include "csrc/attention/cpu.h"

#include "csrc/attention/cpu_kernel.h"
#include "csrc/attention/tuning.h"
#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cpu/host_memory.h"
#include "csrc/runtime/cpu/parallel_for.h"

namespace mk::attention {

namespace {

CpuAttention describe(const Problem& p, const void* const* inputs, const void* cells) {
  CpuAttention job{};
  for (int role = 0; role < roles; role++) {
    const Operand& operand = p.operands[role];
    job.data[role] = operand.input < 0 ? nullptr : inputs[operand.input];
    job.elements[role] = operand.element;
  }
  job.data[role_cells] = cells;
  job.header = p.header();
  job.dims = p.batch.data(), job.rank = p.batch.size();
  job.key_heads = p.key_heads, job.key_size = p.key_size, job.value_size = p.value_size;
  job.cell = p.cell(), job.block_shift = log2_of(p.settings.block);
  job.key_format = p.settings.key_format, job.value_format = p.settings.value_format;
  job.packed_heads = job.parts = 1;
  return job;
}

void run(const CpuPass& pass, const CpuAttention& job, int64_t tasks, int64_t scores_per_task) {
  int64_t cost = 1 + scores_per_task * (job.key_size + job.value_size) / 16;
  parallel_for(tasks, cost, [&](int64_t begin, int64_t end) {
    pass.run_tasks(job, begin, end,
                   thread_scratch(sizeof(float) * scratch_floats(job.key_size, job.value_size)));
  });
}

void run_forward(Problem p, const void* const* inputs, const void* cells, void* const* outputs) {
  const CpuKernel& kernel = selected_attention_kernel();
  p.lay_out(role_out, p.heads, p.queries, p.value_size);
  p.lay_out(role_second_out, p.heads, p.queries, 1);
  CpuAttention job = describe(p, inputs, cells);
  job.data[role_out] = outputs[0];
  if (p.settings.with_lse) job.data[role_second_out] = outputs[1];
  job.packed_heads = p.packed_heads();
  int64_t lines = p.batch_count() * p.heads / job.packed_heads, rows = p.rows_together();
  if (rows > cpu_tuning.most_decoding_rows) {
    job.header.tiles = p.tiles(job.cell);
    return run(kernel.forward, job, lines * job.header.tiles, job.cell * p.band_width());
  }
  lines *= job.header.tiles = p.tiles(rows);
  job.parts = std::clamp<int64_t>(p.band_width() / cpu_tuning.least_split_keys, 1,
                                  ceil_div(cpu_tuning.wanted_tasks, lines));
  std::vector<float> partial(lines * job.parts * rows * (padded(p.value_size) + 2));
  job.partial = partial.data();
  // Reading a key takes as long as multiplying it by this many rows.
  run(kernel.decode, job, lines * job.parts,
      std::max<int64_t>(rows, 8) * p.band_width() / job.parts);
  parallel_for(lines, job.parts * rows * p.value_size,
               [&](int64_t begin, int64_t end) { kernel.decode.join(job, begin, end); });
}

void run_backward(Problem p, const void* const* inputs, const void* cells, void* const* outputs) {
  const CpuPass& pass = selected_attention_kernel().backward;
  p.lay_out(role_out, p.heads, p.queries, p.key_size);
  CpuAttention job = describe(p, inputs, cells);
  job.data[role_out] = outputs[0];
  job.header.tiles = ceil_div(p.queries, job.cell);
  int64_t lines = p.batch_count() * p.key_heads, tiles = job.header.tiles * p.heads_per_key();
  int parts = job.parts =
      std::clamp<int64_t>(tiles / 4, 1, ceil_div(cpu_tuning.wanted_tasks, lines));
  int64_t sums_per_key = parts * (padded(p.key_size) + padded(p.value_size));
  HostMemory partial(std::max<int64_t>(lines * p.keys * sums_per_key, 1) * sizeof(float));
  job.partial = partial.data<float>();
  run(pass, job, lines * parts, 2 * tiles * job.cell * p.band_width() / parts);

  p.lay_out(role_out, p.key_heads, p.keys, p.key_size);
  p.lay_out(role_second_out, p.key_heads, p.keys, p.value_size);
  job.header = p.header();
  job.data[role_out] = outputs[1], job.data[role_second_out] = outputs[2];
  parallel_for(lines * p.keys, sums_per_key,
               [&](int64_t begin, int64_t end) { pass.join(job, begin, end); });
}

}  // namespace

void run_on_cpu(Problem p, const void* const* inputs, void* const* outputs) {
  std::vector<uint8_t> cells(p.has_cells() ? p.cell_count() : 0);
  if (!cells.empty()) {
    Problem of_cells = p.of_cells();
    CpuAttention job = describe(of_cells, inputs, cells.data());
    int64_t columns = job.header.cell_columns;
    parallel_for(
        cells.size() / columns, p.keys * (p.has(role_mask) ? job.cell / 8 : 1),
        [&](int64_t begin, int64_t end) { selected_attention_kernel().classify(job, begin, end); });
  }
  (p.settings.is_backward() ? run_backward : run_forward)(
      p, inputs, cells.empty() ? nullptr : cells.data(), outputs);
}

}  // namespace mk::attention
