#include "csrc/fft/gpu/plan.h"

#include <set>

#include "csrc/fft/gpu/pass_config.h"
#include "csrc/fft/gpu/tuning.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::fft {

namespace {

Binding add_table(Plan& plan, std::function<Floats()> make, std::string key = {}) {
  auto words = [make = std::move(make)] {
    Floats floats = make();
    std::vector<uint32_t> words(floats.size());
    std::memcpy(words.data(), floats.data(), floats.size() * sizeof(float));
    return words;
  };
  plan.tables.push_back({std::move(words), std::move(key)});
  return {Source::table, int(plan.tables.size()) - 1, Access::read, Element::f32};
}

Binding add_bands(Plan& plan, const Filterbank& bank, Binding weights) {
  Binding bands = add_scratch(plan, Element::i32, 2 * int64_t(bank.rows));
  Launch launch{"metal/fft/filterbank.h", "fft::find_bands", {}, bank.rows, 32};
  launch.bind({weights, bands});
  launch.params_type = "fft::Filterbank";
  launch.add_params(bank);
  plan.launches.push_back(launch);
  bands.access = Access::read;
  return bands;
}

}  // namespace

Binding binding_of(Source source, int index, Access access, Element element) {
  return {source, index, access, part_of(element)};
}

Binding add_scratch(Plan& plan, Element element, int64_t size) {
  plan.scratch.push_back({element, size});
  return binding_of(Source::scratch, plan.scratch.size() - 1, Access::update, element);
}

GpuTransform::GpuTransform(Plan& plan, const Job& job, Bindings arrays, const GpuLimits& limits)
    : plan_(plan),
      job_(job),
      limits_(limits),
      tree_(choose_tree(job, Gpu(limits))),
      passes_(passes_of(job, tree_)),
      piece_(size_of(job.batch)) {
  Binding scratch, weights, bands;
  if (passes_.size() > 1) {
    // The scratch is at most twice the input or the output, whichever is larger.
    int64_t operand =
        piece_ *
        std::max(int64_t(job.out.samples.count) * info(job.out.element).bytes,
                 int64_t(std::min(job.in.samples.count, job.n)) * info(job.in.element).bytes);
    int64_t bundle_bytes = int64_t(8) * tree_.scratch() * tree_.bundle,
            bundles = ceil_div(piece_, tree_.bundle);
    int64_t most =
        std::max<int64_t>(1, std::min(2 * operand, gpu_tuning.most_scratch_bytes) / bundle_bytes);
    piece_ = ceil_div(bundles, ceil_div(bundles, most)) * tree_.bundle;
    // Passes that only read it bind it as updated too, or on CUDA the next piece would not wait.
    scratch = add_scratch(plan, Element::c64, piece_ * tree_.scratch());
  }
  if (passes_[0].in.weighted)
    weights = add_table(plan, std::bind(weights_of, job, tree_), table_key("weights", job, tree_));
  if (tree_.chirped)
    arrays.filter =
        add_table(plan, std::bind(filter_of, job, tree_), table_key("filter", job, tree_));
  if (job.bank.bins > 0) bands = add_bands(plan, job.bank, arrays.bank);

  for (const Pass& pass : passes_) {
    Threadgroup group(pass.line_fft, pass.situation, limits, true);
    LineFftTable constants(pass.line_fft);
    Launch launch{"metal/fft/pass.h", "fft::pass", configure(job, tree_, pass, group, constants)};
    Binding table = add_table(plan, [values = constants.values] { return values; });
    launch.bind({pass.in.is_scratch ? scratch : arrays.in, table,
                 pass.in.weighted || pass.out.weighted ? weights : table,
                 pass.line_fft.algorithm == convolution ? arrays.filter : table,
                 job.window.count > 0 ? arrays.window : table,
                 job.bank.bins > 0 ? arrays.bank : table, job.bank.bins > 0 ? bands : table,
                 pass.out.is_scratch ? scratch : arrays.out});
    launch.threads = group.threads;
    launch.threadgroup_bytes = group.bytes;
    launch.registers = group.registers;
    launch.params_type = "fft::Params<" + std::to_string(job.batch.size()) + ">";
    launches_.push_back(std::move(launch));
  }
}

void GpuTransform::add(int64_t first, int64_t end) {
  for (int64_t origin = first; first < end; first += piece_) {
    int64_t count = std::min(piece_, end - first);
    for (size_t i = 0; i < passes_.size(); i++) {
      const Pass& pass = passes_[i];
      Header header = {0,
                       round_up(count, tree_.bundle) * pass.inner * pass.outer,
                       first,
                       first + count,
                       pass.in.end.samples,
                       pass.out.end.samples,
                       pass.scale,
                       pass.edge,
                       job_.power,
                       job_.first,
                       job_.window,
                       job_.bank};
      // A dense output holds the whole run, and each piece goes after the one before it.
      if (pass.out.end.dense) header.out.offset = (first - origin) * header.out.count;
      int lines = pass.line_fft.lines;
      int64_t work =
          lines * (pass.line_fft.size * memory_work + int64_t(job_.bank.rows) * job_.bank.bins);
      add_launches(plan_, launches_[i], ceil_div(header.lines, lines), work, limits_,
                   [&](Launch& part, int64_t first_group) {
                     header.first_line = first_group * lines;
                     part.add_params(header);
                     for (const Dim& dim : job_.batch) part.add_params(dim);
                   });
    }
  }
}

void create_on_first_use(Plan& plan) {
  std::set<std::pair<Source, int>> created;
  for (Launch& launch : plan.launches) {
    for (Binding& binding : launch.buffers) {
      if (binding.access == Access::update && created.emplace(binding.source, binding.index).second)
        binding.access = Access::create;
    }
  }
}

}  // namespace mk::fft
