#include "csrc/reduce/plan.h"

#include "csrc/reduce/tiling.h"
#include "csrc/reduce/tuning.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::reduce {

namespace {

Config configure(const Settings& s, const Problem& p, const Tiling& t, bool is_tuned) {
  bool floating = is_floating(p.in), wide = info(p.in).bytes == 8;
  // The least int32 has no magnitude in 32 signed bits.
  wide |= p.in == Element::i32 && s.wants(op_absmax);
  // Integer sums wrap, which only unsigned types may.
  Element sum_work = floating || is_floating(s.sum_out) ? Element::f32
                     : info(s.sum_out).bytes == 8       ? Element::u64
                                                        : Element::u32;
  Element ordered_work = floating          ? Element::f32
                         : is_signed(p.in) ? (wide ? Element::i64 : Element::i32)
                                           : (wide ? Element::u64 : Element::u32);
  Config config;
  config.type("In", part_of(p.in))
      .type("Where", p.where)
      .type("Weight", p.weight)
      .type("SumWork", sum_work)
      .type("OrderedWork", ordered_work)
      .type("SumOut", s.sum_out)
      .type("OrderedOut", s.ordered_out)
      .type("RealOut", s.real_out)
      .type("Index", std::max(p.outputs, p.length) < 1 << 30 ? Element::u32 : Element::u64)
      .number("ops", s.ops)
      .number("epilogue", s.epilogue)
      .number("integer_bits", floating ? 0 : value_bits(p.in))
      .number("kept_rank", p.kept.size())
      .number("reduced_rank", p.reduced.size())
      .number("chunk", t.chunk)
      .number("batch", t.batch)
      .number("rows", t.rows)
      .number("lanes", t.lanes)
      .flag("spreads", s.wants(op_var) || s.wants(op_std) || is_of_spread(s.epilogue))
      .flag("complex", p.in == Element::c64)
      .flag("aligned", p.aligned)
      .flag("is_signed", is_signed(p.in))
      .flag("across", t.across)
      .flag("peels", t.peels)
      .flag("staged", t.staged)
      .flag("snug", is_tuned && !t.peels && t.batch == ceil_div(t.steps, t.lanes))
      .flag("unit_stride", p.reduced[0].stride == 1)
      .flag("has_where", p.has_where && !has_second(s.epilogue))
      .number("where_step", step_beside(p, t, &Dim::where_stride, p.where_misalignment))
      .number("weight_step", weighs_values(s.epilogue)
                                 ? step_beside(p, t, &Dim::weight_stride, p.weight_misalignment)
                                 : 0)
      .flag("out_packed", s.walks_again() && step_beside(p, t, &Dim::out_stride, 0) == 1);
  return config;
}

int64_t split_count(const Problem& p, const Tiling& t, int64_t tiles, int64_t blocks,
                    const GpuLimits& limits) {
  int64_t unsplit =
      t.threads > 512 ? splitting.unsplit_blocks_of_large_groups : splitting.unsplit_blocks;
  if (tiles >= limits.cores && (t.threads > 256 || t.across)) unsplit = splitting.most_blocks;
  if (!limits.is_tuned && tiles < limits.cores) unsplit = untuned.unsplit_blocks;
  if (blocks <= unsplit) return 1;
  bool wide = t.across && t.chunk * info(p.in).bytes == 16 && 4 * tiles <= limits.cores;
  int64_t filling =
      (wide ? splitting.wide_groups_per_core : splitting.groups_per_core) * limits.cores / tiles;
  return std::max(ceil_div(blocks, splitting.most_blocks),
                  std::min(filling, blocks / (limits.is_tuned ? splitting.fewest_split_blocks
                                                              : untuned.fewest_split_blocks)));
}

}  // namespace

Plan plan(const Settings& settings, const Problem& p, const GpuLimits& limits) {
  Tiling t = choose_tiling(settings, p, limits);
  int64_t tiles = ceil_div(p.outputs, t.tile_outputs()), block = t.batch * t.lanes;
  int64_t blocks = std::max<int64_t>(ceil_div(t.steps, block), 1);
  int64_t splits = split_count(p, t, tiles, blocks, limits);
  Header header = {p.outputs, p.length, ceil_div(blocks, splits) * block};
  header.splits = splits = ceil_div(blocks * block, header.share);
  header.ddof = settings.ddof;
  header.misalignment = p.misalignment;

  int merge_bytes = state_bytes * (t.across ? t.threads : t.threads / 32);
  int block_bytes = t.block_values() * info(p.in).bytes;
  int stashed = splits > 1 || blocks == 1
                    ? 0
                    : std::clamp<int64_t>((t.stash_room - merge_bytes) / block_bytes, 0, blocks);

  Plan plan;
  if (splits > 1)
    plan.scratch.push_back(
        {Element::u64, std::popcount(settings.ops) * p.outputs * splits * (state_bytes / 8)});
  auto add = [&](bool saves, bool restores) {
    Launch launch{"metal/reduce/reduce.h", "reduce::reduce",
                  configure(settings, p, t, limits.is_tuned)};
    launch.config.flag("saves", saves)
        .flag("restores", restores)
        .flag("one_block", blocks == 1)
        .number("merge_bytes", merge_bytes)
        .number("stashed", stashed);
    Binding in = {Source::input, 0, Access::read, part_of(p.in)};
    launch.bind({in, p.has_where ? Binding{Source::input, 1, Access::read, p.where} : in,
                 is_weighted(settings.epilogue)
                     ? Binding{Source::input, 1 + p.has_where, Access::read, p.weight}
                     : in,
                 restores ? Binding{Source::scratch, 0, Access::read, Element::u64} : in});
    for (int op = 0; op < operators; op++) {
      int source = settings.wants(op) ? op : std::countr_zero(settings.ops);
      Binding out = {Source::output, std::popcount(settings.ops & ((1u << source) - 1)),
                     Access::create, settings.out(source)};
      launch.bind({saves ? Binding{Source::scratch, 0, Access::create, Element::u64} : out});
    }
    launch.threads = t.threads;
    launch.threadgroup_bytes = t.staged ? t.block_values() * info(settings.real_out).bytes
                                        : merge_bytes + stashed * block_bytes;
    launch.registers = t.registers;
    launch.params_type = "reduce::Params<" + std::to_string(p.kept.size() + p.reduced.size()) + ">";
    int64_t groups = tiles * (restores && !settings.walks_again() ? 1 : splits);
    int64_t work = t.tile_outputs() * header.share * (t.across ? 1 : t.chunk) * memory_work;
    add_launches(plan, launch, groups, work, limits, [&](Launch& part, int64_t first_group) {
      header.first_group = first_group;
      part.add_params(header);
      for (const Dim& dim : p.kept) part.add_params(dim);
      for (const Dim& dim : p.reduced) part.add_params(dim);
    });
  };
  add(splits > 1, false);
  if (splits > 1) add(false, true);
  return plan;
}

}  // namespace mk::reduce
