// Cuts a transform into tiles that stay in cache, and hands them to the threads.
#include "csrc/hadamard/cpu.h"

#include "csrc/hadamard/cpu_kernel.h"
#include "csrc/hadamard/tuning.h"
#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cpu/host_memory.h"
#include "csrc/runtime/cpu/parallel_for.h"

namespace mk::hadamard {

namespace {

int64_t tile_columns(const Pass& pass) {
  int64_t wanted = std::clamp<int64_t>(power_below(cpu_tuning.large_tile / 4 / pass.length),
                                       widest_lanes, cpu_tuning.most_columns);
  return std::min(power_above(pass.column_count()), wanted);
}

void run_pass(const Pass& pass, const Factor& factor, const void* in, const void* signs,
              void* out) {
  CpuPass job;
  job.columns = pass.column_count();
  job.rows = pass.row_count();
  job.length = pass.length;
  job.column_rank = pass.columns.size();
  job.row_rank = pass.rows.size();
  auto describe = [](Operand& operand, const void* data, Element element, int64_t axis_stride) {
    operand.data = const_cast<void*>(data);
    operand.element = element;
    operand.axis_stride = axis_stride;
  };
  describe(job.in, in, pass.in, pass.in_stride);
  describe(job.signs, signs, pass.sign, pass.sign_stride);
  describe(job.out, out, pass.out, job.columns);
  int64_t dense = 1;
  for (int d = 0; d < job.column_rank + job.row_rank; d++) {
    const Dim& dim = d < job.column_rank ? pass.columns[d] : pass.rows[d - job.column_rank];
    if (d == job.column_rank) dense *= pass.length;
    job.extents[d] = dim.extent;
    job.in.strides[d] = dim.in_stride;
    job.signs.strides[d] = dim.sign_stride;
    job.out.strides[d] = std::exchange(dense, dense * dim.extent);
  }
  job.order = pass.order;
  job.lookup = factor.lookup(pass.transposed);
  job.transposed = pass.transposed;
  job.signs_before = pass.signs_before;
  job.signs_after = pass.signs_after;
  job.in_is_dense = pass.in_is_dense();
  job.rows_share_signs =
      std::ranges::all_of(pass.rows, [](Dim dim) { return dim.sign_stride == 0; });
  job.scale = pass.scale;

  job.tile_columns = tile_columns(pass);
  int64_t row_values = pass.length * job.tile_columns;
  job.interleave = pass.order > 1 ? ceil_div(widest_lanes, row_values / pass.order) : 1;
  job.tile_rows = std::max(job.interleave, power_below(cpu_tuning.small_tile / row_values));

  const CpuKernel& kernel = selected_hadamard_kernel();
  int64_t tiles = ceil_div(job.rows, job.tile_rows) * ceil_div(job.columns, job.tile_columns);
  int64_t cost = job.tile_rows * row_values * (1 + pass.order / 32);
  parallel_for(tiles, cost, [&](int64_t begin, int64_t end) {
    kernel.transform_tiles(job, begin, end, thread_scratch(kernel.scratch_bytes(job)));
  });
}

}  // namespace

void run_on_cpu(const Settings& settings, const Views& views, const void* const* inputs,
                void* const* outputs) {
  auto passes = make_passes(settings, views, [](const Pass& pass) {
    return pass.length * tile_columns(pass) <= cpu_tuning.large_tile;
  });
  // Later passes work in place. Half precision waits in float32 scratch, to be rounded once.
  std::optional<HostMemory> scratch;
  if (passes[0].out != passes.back().out) scratch.emplace(passes[0].size() * sizeof(float));
  const void* from = inputs[0];
  for (const Pass& pass : passes) {
    void* to = pass.out == passes.back().out ? outputs[0] : scratch->data<float>();
    run_pass(pass, *settings.factor, from, views.size() > 1 ? inputs[1] : nullptr, to);
    from = to;
  }
}

}  // namespace mk::hadamard
