#include "fft/plan.h"

#include <set>

#include "fft/gpu_schedule.h"
#include "fft/tables.h"
#include "runtime/arithmetic.h"

namespace mk::fft {

namespace {

// Smaller pieces would stay in the cache, but lose as much to their launches.
constexpr int64_t most_scratch_bytes = 256 << 20;

Element part_of(Element element) {
  return element == Element::c64 ? Element::f32 : element;
}

Binding add_table(Plan& plan, const Table& table) {
  std::memcpy(plan.tables.emplace_back(table.size()).data(), table.data(),
              table.size() * sizeof(float));
  return {Source::table, int(plan.tables.size()) - 1, Access::read, Element::f32};
}

// Whether a complex value, or a pair of real samples, can be moved in one access.
bool is_aligned(const Job& job, const Port& port, int64_t Dim::* stride) {
  const End& end = port.end;
  if (end.element == Element::c64) return end.misalignment % 8 == 0;
  int64_t bits = end.samples.offset | end.samples.shift | end.samples.hop |
                 end.misalignment / info(end.element).bytes;
  for (const Dim& dim : job.batch) bits |= dim.extent > 1 ? dim.*stride : 0;
  return bits % 2 == 0 && port.step == 1 && end.samples.stride == 1 &&
         !(end.dense && end.samples.count % 2);
}

Config configure(const Job& job, const Port& port, bool reads) {
  const End& end = port.end;
  const Samples& samples = end.samples;
  int reach = end.layout == split_real ? 2 * port.limit : port.limit;
  int64_t last_shift = samples.shift;
  for (const Dim& dim : job.batch) last_shift += samples.hop * dim.frame_step * (dim.extent - 1);
  bool inside = port.is_scratch || (samples.shift >= 0 && last_shift + reach <= samples.count);
  bool hops = job.framed && job.purpose == Purpose::convolve;
  // Convolutions always check, so that their kernels depend on nothing but their size.
  Bounds bounds = inside && (port.is_scratch || !hops) ? all_inside
                  : job.framed && reads && !hops       ? check_lines
                                                       : check_samples;
  return Config()
      .type("Element", part_of(end.element))
      .flag("complex", end.element == Element::c64)
      .flag("aligned", is_aligned(job, port, reads ? &Dim::in_stride : &Dim::out_stride))
      .flag("conjugates", end.conjugates)
      .flag("weighted", port.weighted)
      .flag("limited", port.limited)
      .flag("mirrors", port.period > 0)
      .flag("scales", !port.is_scratch)
      .flag("hops", hops && !port.is_scratch)
      .flag("fills",
            !reads && !port.is_scratch && !hops && job.bank.bins == 0 && samples.count > reach)
      .number("layout", end.layout)
      .number("padding", end.padding)
      .number("bounds", bounds)
      .number("step", port.step)
      .number("inner_step", port.inner_step)
      .number("outer_step", port.outer_step)
      .number("limit", port.limit)
      .number("reach", reach)
      .number("period", port.period)
      .number("pitch", port.is_scratch || end.dense ? samples.count : 0)
      .number("stride", port.is_scratch || samples.stride == 1 ? samples.stride : 0);
}

void configure_stages(Config& config, const Core& core, const Threadgroup& group,
                      CoreTable& table) {
  auto list = [&](const char* name, auto member) {
    std::vector<int> values;
    for (const GpuStage& stage : group.stages) values.push_back(std::invoke(member, stage));
    config.list(name, values);
  };
  list("radix", &GpuStage::radix);
  list("span", &GpuStage::span);
  list("butterflies", &GpuStage::butterflies);
  list("across", &GpuStage::across);
  list("pad", &GpuStage::pad);
  list("pitch", &GpuStage::pitch);
  list("twiddles", [&, &first = group.stages[0]](const GpuStage& stage) {
    return core.pruned() ? table.add_stage(stage.radix, stage.span, first.outputs, first.radix)
                         : table.add_stage(stage.radix, stage.span);
  });
  config.number("kind", core.kind)
      .number("algorithm", core.algorithm)
      .number("length", core.length)
      .number("points", core.points())
      .number("outputs", core.outputs())
      .number("size", core.size)
      .flag("packed", core.packed)
      .flag("pruned", core.pruned())
      .number("lanes", core.lanes)
      .number("lines", core.lines)
      .number("stages", group.stages.size())
      .number("values", group.values)
      .flag("staged_in", group.staged_in)
      .flag("staged_out", group.staged_out)
      .flag("splits", group.splits)
      .number("windows", group.windows)
      .number("window_slots", group.window_slots)
      .number("staged_pitch", group.staged_pitch)
      .number("powers", group.powers)
      .number("power_pitch", group.power_pitch)
      .number("pair_roots", table.pair_roots)
      .number("chirp", table.chirp)
      .number("filter", table.filter)
      .number("order", table.order);
}

Config configure(const Job& job, const Tree& tree, const Pass& pass) {
  bool windowed = !pass.in.is_scratch && job.window.count > 0,
       has_power = !pass.out.is_scratch && job.power != 0;
  int64_t lines = size_of(job.batch) * pass.inner * pass.outer;
  return Config()
      .nested("In", configure(job, pass.in, true))
      .nested("Out", configure(job, pass.out, false))
      .type("Index", lines < 1 << 30 ? Element::u32 : Element::u64)
      .number("rank", job.batch.size())
      .number("n", job.n)
      .number("bundle", tree.bundle)
      .number("inner", pass.inner)
      .number("outer", pass.outer)
      .number("twiddle", pass.twiddle)
      .number("twiddle_length", pass.twiddle_length)
      .flag("in_across", pass.situation.in_across)
      .flag("out_across", pass.situation.out_across)
      .flag("framed", job.framed)
      .flag("chirped", tree.chirped)
      .flag("windowed", windowed)
      .flag("whole_window", windowed && job.window.count == job.n && job.window.stride == 1)
      .flag("has_power", has_power)
      .number("whole_power", has_power && (job.power == 1 || job.power == 2) ? job.power : 0)
      .flag("has_bank", job.bank.bins > 0)
      .flag("dense_bank", job.bank.stride == 1)
      // Loads in flight for each row, whose bands grow with the frame.
      .number("bank_step", job.n > 512 ? 4 : 2);
}

Binding add_bands(Plan& plan, const Filterbank& bank, Binding weights) {
  Binding bands = add_scratch(plan, Element::i32, 2 * int64_t(bank.rows));
  Launch launch{"fft/filterbank.h", "fft::find_bands", {}, bank.rows, 32};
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
    int64_t output = piece_ * job.out.samples.count * info(job.out.element).bytes;
    int64_t bundle_bytes = int64_t(8) * tree_.scratch() * tree_.bundle,
            bundles = ceil_div(piece_, tree_.bundle);
    int64_t most = std::max<int64_t>(1, std::min(2 * output, most_scratch_bytes) / bundle_bytes);
    piece_ = ceil_div(bundles, ceil_div(bundles, most)) * tree_.bundle;
    // Passes that only read it bind it as updated too, or on CUDA the next piece would not wait.
    scratch = add_scratch(plan, Element::c64, piece_ * tree_.scratch());
  }
  if (passes_[0].in.weighted) weights = add_table(plan, weights_of(job, tree_));
  if (tree_.chirped) arrays.filter = add_table(plan, filter_of(job, tree_));
  if (job.bank.bins > 0) bands = add_bands(plan, job.bank, arrays.bank);

  for (const Pass& pass : passes_) {
    Threadgroup group(pass.core, pass.situation, limits, true);
    CoreTable constants(pass.core);
    Launch launch{"fft/pass.h", "fft::pass", configure(job, tree_, pass)};
    configure_stages(launch.config, pass.core, group, constants);
    Binding table = add_table(plan, constants.values);
    launch.bind({pass.in.is_scratch ? scratch : arrays.in, table,
                 pass.in.weighted || pass.out.weighted ? weights : table,
                 pass.core.algorithm == convolution ? arrays.filter : table,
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
  for (; first < end; first += piece_) {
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
                       0,
                       job_.window,
                       job_.bank};
      int lines = pass.core.lines;
      int64_t work =
          lines * (pass.core.size * memory_work + int64_t(job_.bank.rows) * job_.bank.bins);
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
