#include "csrc/fft/gpu/direct.h"

#include "csrc/fft/gpu/plan.h"
#include "csrc/fft/gpu/tuning.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::fft {

namespace {

Config members_of(const End& end) {
  return Config()
      .type("Element", part_of(end.element))
      .flag("complex", end.element == Element::c64)
      .flag("conjugates", end.conjugates);
}

}  // namespace

Plan plan_direct(const DirectConvolution& c, const GpuLimits& limits) {
  constexpr int threads = 256;
  DirectHeader params = c.header();
  int taps = c.filter.samples.count, outputs = c.out.samples.count,
      parts = part_count(c.out.element);
  bool across = c.reads_across();
  // Short rows get short runs, so that at least eight threads load each row.
  int run = std::min<int64_t>(parts == 1 ? direct_tuning.real_run : direct_tuning.complex_run,
                              power_above(ceil_div(outputs, 8)) | 1);
  int tile_rows = threads / std::min<int64_t>(threads, power_above(ceil_div(outputs, run)));
  if (across || c.out.samples.stride != 1)
    tile_rows = std::max<int64_t>(tile_rows, std::min<int64_t>(32, power_above(c.rows[0].extent)));
  auto span = [&] { return threads / tile_rows * run; };
  // Rows then continue each other's banks.
  auto pitch = [&] { return span() + int(round_up(taps - 1, across ? 1 : 32)); };
  auto plane = [&] { return tile_rows * (pitch() + taps); };
  auto bytes = [&] { return int(sizeof(float)) * parts * plane(); };
  while (bytes() > std::min(direct_tuning.most_threadgroup_bytes, limits.threadgroup_bytes))
    tile_rows /= 2;

  int64_t groups = ceil_div(params.rows, tile_rows) * ceil_div(outputs, span());
  Launch launch{"metal/fft/direct.h", "fft::direct"};
  launch.config.nested("Signal", members_of(c.signal))
      .nested("Filter", members_of(c.filter))
      .type("Index", std::max(groups, params.rows) < 1 << 30 ? Element::u32 : Element::u64)
      .number("rank", c.rows.size())
      .number("taps", taps)
      .number("run", run)
      .number("rows", tile_rows)
      .number("row_pitch", across ? 1 : pitch())
      .number("time_pitch", across ? tile_rows : 1)
      .number("plane", plane())
      .flag("unit_stride", c.signal.samples.stride == 1)
      .flag("in_across", across)
      .flag("out_across", c.out.samples.stride != 1);
  launch.bind({binding_of(Source::input, 1 - c.filter_input, Access::read, c.signal.element),
               binding_of(Source::input, c.filter_input, Access::read, c.filter.element),
               binding_of(Source::output, 0, Access::create, c.out.element)});
  launch.threads = threads;
  launch.threadgroup_bytes = bytes();
  launch.params_type = "fft::DirectParams<" + std::to_string(c.rows.size()) + ">";
  Plan plan;
  add_launches(plan, launch, groups, threads * run * parts * (memory_work + parts * taps), limits,
               [&](Launch& part, int64_t first_group) {
                 params.first_group = first_group;
                 part.add_params(params);
                 for (const Dim& dim : c.rows) part.add_params(dim);
               });
  return plan;
}

}  // namespace mk::fft
