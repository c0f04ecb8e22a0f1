#include "csrc/hadamard/plan.h"

#include "csrc/hadamard/tiling.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::hadamard {

namespace {

// Whether an operand's vectors are contiguous and aligned, so that each is one access.
bool is_packed(const Pass& pass, int width, Element element, int misalignment, int64_t axis_stride,
               int64_t Dim::* stride) {
  std::vector<int64_t> strides;
  for (const Dim& dim : pass.columns) strides.push_back(dim.*stride);
  strides.push_back(axis_stride);
  for (const Dim& dim : pass.rows) strides.push_back(dim.*stride);
  return strides[0] == 1 && misalignment % (width * info(element).bytes) == 0 &&
         std::all_of(strides.begin() + 1, strides.end(), [&](int64_t s) { return s % width == 0; });
}

// H_m in the form that metal/portable/sign_product.h describes, one row group after another. The
// steps are those of ChunkProduct.
std::vector<uint32_t> sign_bits(const Factor& factor, bool transposed, const Tiling& t) {
  int order = factor.order() / t.halves, steps = ceil_div(order, 16);
  int all_steps = steps + (t.halves - 1) * 4, step_words = ceil_div(t.row_tiles, 4) * 32;
  std::vector<uint32_t> words(t.row_groups * all_steps * step_words);
  auto set = [&](int step, int row, int column, int to_half, int from_half) {
    int group = row / 16 / t.row_tiles, tile = row / 16 % t.row_tiles;
    int word =
        (group * all_steps + step) * step_words + tile / 4 * 32 + row % 8 * 4 + column % 8 / 2;
    int shift = tile % 4 * 4 + row % 16 / 8 + column % 16 / 8 * 2;
    bool negative =
        factor.negative(row * t.halves + to_half, column * t.halves + from_half, transposed);
    words[word] |= uint32_t(negative) << (column % 2 * 16 + 15 - shift);
  };
  for (int row = 0; row < order; row++) {
    for (int column = 0; column < order; column++) {
      set(column / 16, row, column, 0, 0);
      for (int i = 0; t.halves == 2 && row / 16 == column / 16 && i < 4; i++)
        set(steps + i, row, column, i % 2, i / 2);
    }
  }
  return words;
}

Config configure(const Pass& pass, const Tiling& t) {
  bool has_signs = pass.signs_before || pass.signs_after;
  Config config;
  config.type("In", pass.in)
      .type("Sign", has_signs ? pass.sign : pass.in)
      .type("Out", pass.out)
      .type("Index", pass.size() / pass.length < 1 << 30 ? Element::u32 : Element::u64)
      .number("order", pass.order)
      .number("length", pass.length)
      .number("column_rank", pass.columns.size())
      .number("row_rank", pass.rows.size())
      .flag("transposed", pass.transposed && t.pitch == 0 && pass.order > 12)
      .flag("signs_before", pass.signs_before)
      .flag("signs_after", pass.signs_after)
      .flag("in_dense", pass.in_is_dense())
      .flag("in_packed", is_packed(pass, t.width, pass.in, pass.in_misalignment, pass.in_stride,
                                   &Dim::in_stride))
      .flag("signs_packed", is_packed(pass, t.width, pass.sign, pass.sign_misalignment,
                                      pass.sign_stride, &Dim::sign_stride))
      .flag("prefetch", t.prefetch)
      .number("rows", t.rows)
      .number("columns", t.columns)
      .number("width", t.width)
      .number("lanes", t.lanes)
      .number("first_radix", t.first_radix)
      .number("second_radix", t.second_radix)
      .number("part", t.part)
      .number("pitch", t.pitch);
  if (t.pitch > 0) {
    config.number("terms", t.terms)
        .number("halves", t.halves)
        .number("ahead", t.terms == 3 ? 1 : 2)
        .number("row_groups", t.row_groups)
        .number("row_tiles", t.row_tiles)
        .number("column_tiles", t.column_tiles)
        .number("load_count", t.load_count)
        .number("store_count", t.store_count);
  }
  return config;
}

void add_pass(Plan& plan, const Pass& pass, const Factor& factor, Binding from, Binding to,
              const GpuLimits& limits) {
  Tiling t = *choose_tiling(pass, limits);
  std::string kernel = t.pitch > 0 ? "with_matrix" : "in_registers";
  Launch launch{"metal/hadamard/" + kernel + ".h", "hadamard::" + kernel, configure(pass, t)};
  launch.threads = t.threads;
  launch.threadgroup_bytes = t.bytes;
  launch.registers = t.registers;
  launch.params_type =
      "hadamard::Params<" + std::to_string(pass.columns.size() + pass.rows.size()) + ">";
  // Without signs the input fills their slot.
  bool has_signs = pass.signs_before || pass.signs_after;
  launch.bind({from, has_signs ? Binding{Source::input, 1, Access::read, pass.sign} : from});
  if (t.pitch > 0) {
    launch.bind({{Source::table, int(plan.tables.size()), Access::read, Element::u32}});
    plan.tables.push_back({[bits = sign_bits(factor, pass.transposed, t)] { return bits; }});
  }
  launch.bind({to});

  Header header{pass.row_count(), pass.column_count(), pass.in_stride, pass.sign_stride};
  header.column_tiles = ceil_div(header.columns, t.columns);
  header.scale = float(pass.scale);
  header.prefetch_rows = limits.cores * 3 / 4 * t.rows;
  int64_t tiles = ceil_div(header.rows, t.rows) * header.column_tiles;
  int64_t tile_work = t.rows * pass.length * t.columns * (memory_work + pass.order);
  add_launches(plan, launch, tiles, tile_work, limits, [&](Launch& part, int64_t first_tile) {
    header.first_tile = first_tile;
    part.add_params(header);
    for (const Dim& dim : pass.columns) part.add_params(dim);
    for (const Dim& dim : pass.rows) part.add_params(dim);
  });
}

}  // namespace

Plan plan(const Settings& settings, const Views& inputs, const GpuLimits& limits) {
  auto passes = make_passes(
      settings, inputs, [&](const Pass& pass) { return choose_tiling(pass, limits).has_value(); });
  Plan plan;
  Binding from = {Source::input, 0, Access::read, passes[0].in};
  for (const Pass& pass : passes) {
    // Later passes work in place. Half precision waits in float32 scratch, to be rounded once.
    Source target = pass.out == passes.back().out ? Source::output : Source::scratch;
    Binding to = {target, 0, target == from.source ? Access::update : Access::create, pass.out};
    if (target == Source::scratch && plan.scratch.empty())
      plan.scratch.push_back({pass.out, pass.size()});
    add_pass(plan, pass, *settings.factor, from, to, limits);
    from = {target, 0, Access::read, pass.out};
  }
  return plan;
}

}  // namespace mk::hadamard
