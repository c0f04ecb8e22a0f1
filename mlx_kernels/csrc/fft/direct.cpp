#include "fft/direct.h"

#include "fft/direct_kernel.h"
#include "fft/plan.h"
#include "runtime/arithmetic.h"
#include "runtime/parallel.h"

namespace mk::fft {

namespace {

// A thread's outputs. The longest run that keeps a core's groups at four or more, on an H100.
constexpr int real_run = 17, complex_run = 9;
constexpr int most_threadgroup_bytes = 48 << 10;

Config members_of(const End& end) {
  return Config()
      .type("Element", part_of(end.element))
      .flag("complex", end.element == Element::c64)
      .flag("conjugates", end.conjugates);
}

}  // namespace

DirectHeader DirectConvolution::header() const {
  return {signal.samples, filter.samples, out.samples, size_of(rows), 0, shift};
}

bool DirectConvolution::reads_across() const {
  return rows[0].extent > 1 && std::abs(rows[0].in_stride) < std::abs(signal.samples.stride);
}

Plan DirectConvolution::plan(const GpuLimits& limits) const {
  constexpr int threads = 256;
  DirectHeader params = header();
  int taps = filter.samples.count, outputs = out.samples.count, parts = part_count(out.element);
  bool across = reads_across();
  // Short rows get short runs, so that at least eight threads load each row.
  int run =
      std::min<int64_t>(parts == 1 ? real_run : complex_run, power_above(ceil_div(outputs, 8)) | 1);
  int tile_rows = threads / std::min<int64_t>(threads, power_above(ceil_div(outputs, run)));
  if (across || out.samples.stride != 1)
    tile_rows = std::max<int64_t>(tile_rows, std::min<int64_t>(32, power_above(rows[0].extent)));
  auto span = [&] { return threads / tile_rows * run; };
  // Rows then continue each other's banks.
  auto pitch = [&] { return span() + int(round_up(taps - 1, across ? 1 : 32)); };
  auto plane = [&] { return tile_rows * (pitch() + taps); };
  auto bytes = [&] { return int(sizeof(float)) * parts * plane(); };
  while (bytes() > std::min(most_threadgroup_bytes, limits.threadgroup_bytes)) tile_rows /= 2;

  int64_t groups = ceil_div(params.rows, tile_rows) * ceil_div(outputs, span());
  Launch launch{"fft/direct.h", "fft::direct"};
  launch.config.nested("Signal", members_of(signal))
      .nested("Filter", members_of(filter))
      .type("Index", std::max(groups, params.rows) < 1 << 30 ? Element::u32 : Element::u64)
      .number("rank", rows.size())
      .number("taps", taps)
      .number("run", run)
      .number("rows", tile_rows)
      .number("row_pitch", across ? 1 : pitch())
      .number("time_pitch", across ? tile_rows : 1)
      .number("plane", plane())
      .flag("unit_stride", signal.samples.stride == 1)
      .flag("in_across", across)
      .flag("out_across", out.samples.stride != 1);
  launch.bind({binding_of(Source::input, 1 - filter_input, Access::read, signal.element),
               binding_of(Source::input, filter_input, Access::read, filter.element),
               binding_of(Source::output, 0, Access::create, out.element)});
  launch.threads = threads;
  launch.threadgroup_bytes = bytes();
  launch.params_type = "fft::DirectParams<" + std::to_string(rows.size()) + ">";
  Plan plan;
  add_launches(plan, launch, groups, threads * run * parts * (memory_work + parts * taps), limits,
               [&](Launch& part, int64_t first_group) {
                 params.first_group = first_group;
                 part.add_params(params);
                 for (const Dim& dim : rows) part.add_params(dim);
               });
  return plan;
}

void DirectConvolution::run_on_cpu(const void* const* inputs, void* result) const {
  int outputs = out.samples.count;
  // Very short rows would leave a vector along them mostly empty.
  bool across = rows[0].extent >= 8 && (reads_across() || outputs < 16);
  CpuDirect job = {header(),
                   {inputs[1 - filter_input], signal.element, signal.conjugates},
                   {inputs[filter_input], filter.element, filter.conjugates},
                   static_cast<float*>(result),
                   rows.data(),
                   int(rows.size()),
                   across};
  int64_t width = across ? direct_tile_rows : 1,
          span = across ? direct_span_across : direct_span_along;
  int64_t tiles =
      size_of(rows) / rows[0].extent * ceil_div(rows[0].extent, width) * ceil_div(outputs, span);
  int64_t work = std::min(width, rows[0].extent) * std::min<int64_t>(span, outputs + 32);
  parallel_for(tiles, work * (1 + filter.samples.count / 8), [&](int64_t begin, int64_t end) {
    selected_direct_kernel()(job, begin, end,
                             static_cast<float*>(thread_scratch(direct_scratch_bytes)));
  });
}

}  // namespace mk::fft
