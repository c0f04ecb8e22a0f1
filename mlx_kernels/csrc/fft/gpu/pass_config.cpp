#include "csrc/fft/gpu/pass_config.h"

namespace mk::fft {

namespace {

// Whether a complex value, or a pair of real samples, can be moved in one access.
bool is_aligned(const Job& job, const Port& port, int64_t Dim::* stride) {
  const End& end = port.end;
  if (end.cosine) return false;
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
  int reach = end.cosine                 ? end.cosine_length(job.n)
              : end.layout == split_real ? 2 * port.limit
                                         : port.limit;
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
      .flag("cosine", end.cosine)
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

void configure_stages(Config& config, const LineFft& line_fft, const Threadgroup& group,
                      LineFftTable& table) {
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
    return line_fft.pruned() ? table.add_stage(stage.radix, stage.span, first.outputs, first.radix)
                             : table.add_stage(stage.radix, stage.span);
  });
  config.number("kind", line_fft.kind)
      .number("algorithm", line_fft.algorithm)
      .number("length", line_fft.length)
      .number("points", line_fft.points())
      .number("outputs", line_fft.outputs())
      .number("size", line_fft.size)
      .flag("packed", line_fft.packed)
      .flag("pruned", line_fft.pruned())
      .number("lanes", line_fft.lanes)
      .number("lines", line_fft.lines)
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
      .flag("in_halves", line_fft.in_halves)
      .number("waiting", group.waiting)
      .number("half_roots", table.half_roots)
      .number("pair_roots", table.pair_roots)
      .number("chirp", table.chirp)
      .number("filter", table.filter)
      .number("order", table.order);
}

}  // namespace

Config configure(const Job& job, const Tree& tree, const Pass& pass, const Threadgroup& group,
                 LineFftTable& table) {
  bool windowed = !pass.in.is_scratch && job.window.count > 0,
       has_power = !pass.out.is_scratch && job.power != 0;
  int64_t lines = size_of(job.batch) * pass.inner * pass.outer;
  Config config;
  config.nested("In", configure(job, pass.in, true))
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
  configure_stages(config, pass.line_fft, group, table);
  return config;
}

}  // namespace mk::fft
