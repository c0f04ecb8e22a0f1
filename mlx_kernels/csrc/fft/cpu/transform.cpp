#include "csrc/fft/cpu/transform.h"

#include "csrc/runtime/cpu/host_memory.h"
#include "csrc/runtime/cpu/parallel_for.h"

namespace mk::fft {

namespace {

// Where each row's nonzero weights start and end.
std::vector<int> bands_of(const Filterbank& bank, const float* weights) {
  std::vector<int> bands;
  for (int row = 0; row < bank.rows; row++, weights += bank.row_stride) {
    int first = 0, end = bank.bins;
    while (first < end && weights[first * bank.stride] == 0) first++;
    while (first < end && weights[(end - 1) * bank.stride] == 0) end--;
    bands.insert(bands.end(), {first, end});
  }
  return bands;
}

}  // namespace

std::vector<float> full_window(const Window& window, const float* values, int n) {
  std::vector<float> full(n + tile_lines, window.count == 0);
  for (int i = 0; i < window.count; i++) full[window.start + i] = values[i * window.stride];
  return full;
}

CpuTransform::CpuTransform(const Job& job) : job_(job), plan_(CpuPlan::of(job)) {
  std::vector<Pass> passes = passes_of(job, plan_->tree);
  for (const Pass& pass : passes) {
    passes_.push_back({plan_->line_ffts[passes_.size()], pass.in, pass.out, job.n, pass.inner,
                       pass.outer, plan_->tree.bundle, pass.twiddle, pass.twiddle_length,
                       passes.size() == 1, plan_->tree.chirped, pass.scale, pass.edge, job.power,
                       plan_->weights->data(), job_.batch.data(), int(job_.batch.size()), job.bank,
                       job.first});
  }
}

void CpuTransform::run(CpuArrays arrays) const {
  int64_t batch = size_of(job_.batch);
  const End& out = job_.out;
  // Only gradients have samples that no position reaches.
  if (job_.purpose == Purpose::transform && job_.bank.bins == 0 &&
      out.samples.count > (out.cosine ? out.cosine_length(job_.n) : passes_.back().out.limit))
    std::memset(arrays.out, 0, batch * out.samples.count * info(out.element).bytes);
  int64_t row = job_.batch[0].extent, rest = row % tile_lines;
  bool across = job_.in_across() || job_.out_across();
  if (!across || job_.framed || row < tile_lines || row > 8 * tile_lines + 4 || rest == 0 ||
      rest > 4 || batch < 8 * row)
    return run(arrays, 0, batch);
  // A few neighbours past the last whole tile of each row, as of n / 2 + 1 bins, would take a tile
  // to themselves. They are a job of their own, whose tiles go across the rows.
  Job whole = job_, others = job_;
  whole.batch[0].extent = row - rest;
  others.batch[0].extent = rest;
  others.in.samples.offset += (row - rest) * job_.batch[0].in_stride;
  others.out.samples.offset += (row - rest) * job_.batch[0].out_stride;
  for (const Job& part : {whole, others}) CpuTransform(part).run(arrays, 0, size_of(part.batch));
}

void CpuTransform::run(CpuArrays arrays, int64_t first, int64_t end) const {
  const Tree& tree = plan_->tree;
  std::vector<float> window;
  if (job_.window.count > 0)
    arrays.window = (window = full_window(job_.window, arrays.window, job_.n)).data();
  std::vector<int> bands = bands_of(job_.bank, arrays.bank);
  arrays.bands = bands.data();
  if (tree.chirped) arrays.filter = plan_->filter->data();

  int64_t neighbours = job_.batch[0].extent;
  bool by_rows = (job_.in_across() || job_.out_across()) && neighbours >= 8 && !job_.out.dense;
  CpuRun all = {first, end, by_rows ? neighbours : end - first, first};
  if (passes_.size() == 1) return run_pass(passes_[0], arrays, all, true);

  // A thread takes whole transforms if there are enough, and its cache can hold their scratch.
  int64_t units = tree.bundle > 1 ? all.tiles() : end - first,
          points = int64_t(tree.scratch()) * tree.bundle;
  bool apart = points <= cpu_tuning.most_thread_points &&
               (units >= 4 * thread_count() || units % thread_count() == 0);
  auto run_units = [&](int64_t begin, int64_t stop) {
    HostMemory scratch(8 * points);
    CpuArrays ours = arrays;
    ours.scratch = scratch.data<float>();
    for (int64_t unit = begin; unit < stop; unit++) {
      CpuRun run =
          tree.bundle > 1 ? all.tile(unit) : CpuRun{first + unit, first + unit + 1, 1, first};
      for (const CpuPass& pass : passes_) run_pass(pass, ours, run, !apart);
    }
  };
  apart ? parallel_for(units, 8 * points, run_units) : run_units(0, units);
}

void CpuTransform::run_pass(const CpuPass& pass, const CpuArrays& arrays, const CpuRun& run,
                            bool threaded) const {
  int parts = pass.alone && pass.line_fft.size >= cpu_tuning.shortest_shared_line &&
                      !job_.in_across() && !job_.out_across()
                  ? 1
                  : tile_parts;
  auto run_tasks = [&](int64_t begin, int64_t end) {
    selected_fft_kernel()(pass, arrays, run, begin * parts, end * parts,
                          thread_scratch(work_bytes(pass.line_fft)));
  };
  int64_t tasks = tile_count(pass, run) * tile_parts / parts;
  threaded ? parallel_for(tasks, 4 * tile_lines / tile_parts * parts * (pass.line_fft.size + 8),
                          run_tasks)
           : run_tasks(0, tasks);
}

}  // namespace mk::fft
