#include "reduce/plan.h"

#include "runtime/arithmetic.h"

namespace mk::reduce {

namespace {

// Blocks that a thread adds one after another. The bound keeps the error near pairwise summation's.
constexpr int64_t most_blocks = 64;

struct Tiling {
  bool across, peels;
  int chunk, batch, rows, lanes;
  int64_t steps;
  int threads = 256;

  int tile_outputs() const { return threads / lanes * rows; }
};

// The most neighbours along `inner` that one aligned access can take from an array.
int64_t aligned_run(const Problem& p, const Dim& inner, int64_t Dim::* stride,
                    int64_t misalignment) {
  if (inner.*stride != 1) return 1;
  int64_t bits = 16 | inner.extent | misalignment;
  for (const Dims* dims : {&p.kept, &p.reduced}) {
    for (const Dim& dim : *dims) bits |= &dim == &inner ? 0 : dim.*stride;
  }
  return bits & -bits;
}

// Whether each value has the same offset in another aligned buffer as in the input's.
bool aligned_alike(const Problem& p, int64_t Dim::* stride, int misalignment) {
  auto same = [&](const Dim& dim) { return dim.extent == 1 || dim.stride == dim.*stride; };
  return p.misalignment == 0 && misalignment == 0 && std::ranges::all_of(p.kept, same) &&
         std::ranges::all_of(p.reduced, same);
}

// The Step of load_stepped.
int step_beside(const Problem& p, const Tiling& t, int64_t Dim::* stride, int misalignment) {
  const Dim& inner = t.across ? p.kept[0] : p.reduced[0];
  bool packed = t.peels ? aligned_alike(p, stride, misalignment)
                        : aligned_run(p, inner, stride, misalignment) >= t.chunk;
  return inner.*stride == 0 ? 0 : packed ? 1 : -1;
}

Tiling choose_tiling(const Settings& settings, const Problem& p, const GpuLimits& limits) {
  Tiling t{p.across()};
  const Dim& inner = t.across ? p.kept[0] : p.reduced[0];
  int bytes = info(p.in).bytes, op_count = std::popcount(settings.ops);
  int widest = std::min(16 / bytes, t.across && op_count > 1 ? 4 : 8);
  t.chunk = std::min<int64_t>(aligned_run(p, inner, &Dim::stride, p.misalignment), widest);
  t.peels = !t.across && t.chunk < widest && inner.stride == 1 && p.reduced.size() == 1 &&
            p.length >= 512 && !p.has_where &&
            (!settings.softmax || aligned_alike(p, &Dim::out_stride, 0));
  if (t.peels) t.chunk = widest;
  t.steps = t.across ? p.length : p.length / t.chunk;
  // Enough loads in flight for each thread, however narrow they are.
  int loads = t.chunk * bytes == 16 ? 4 : t.chunk == 1 ? 16 : 8;
  t.batch = std::min<int64_t>(loads, power_above(t.steps));
  // A softmax reads a long row twice. Larger threadgroups leave fewer rows under way, which stay in
  // the cache. Half precision is bound by its exponentials then, and gains nothing.
  if (settings.softmax && !t.across && bytes == 4 && t.steps > t.batch * t.threads)
    t.threads = std::min(limits.max_threads, 512);
  const int threads = t.threads;
  int64_t most_lanes = std::min<int64_t>(threads, power_above(ceil_div(t.steps, t.batch)));

  if (t.across) {
    t.rows = t.chunk;
    t.lanes = threads / std::min<int64_t>(32, power_above(p.outputs / t.rows));
    t.lanes = std::min<int64_t>(t.lanes, most_lanes);
  } else {
    // Few lanes merge cheaply, but fewer than this would use part of each 32 bytes they fetch.
    int64_t least_lanes =
        std::min(power_below(t.steps), int64_t(t.steps > 16 ? 64 : 32) / (t.chunk * bytes));
    if (p.length * bytes <= 32)
      least_lanes =
          settings.softmax && t.steps > 2 ? std::min<int64_t>(4, power_below(t.steps)) : 1;
    t.lanes =
        std::max(least_lanes, most_lanes <= 32 || settings.softmax
                                  ? most_lanes
                                  : std::max<int64_t>(32, power_below(t.steps / t.batch / 8)));
    t.lanes = std::min(std::max(t.lanes, t.peels ? 16 : 1), threads);
    t.batch = std::min<int64_t>(t.batch, power_above(ceil_div(t.steps, t.lanes)));
    t.rows = t.peels || op_count > 3 ? 1 : std::min(loads / t.batch, 8);
  }
  // Few outputs get more lanes each.
  while (t.lanes < most_lanes && ceil_div(p.outputs, t.tile_outputs()) < limits.cores &&
         (!t.across || t.lanes < 32))
    t.lanes *= 2;
  if (!t.peels) t.batch = std::clamp<int64_t>(ceil_div(t.steps, t.lanes), 1, t.batch);
  return t;
}

Config configure(const Settings& s, const Problem& p, const Tiling& t) {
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
  config.type("In", p.in)
      .type("Where", p.has_where ? Element::boolean : p.in)
      .type("Weight", p.weight)
      .type("SumWork", sum_work)
      .type("OrderedWork", ordered_work)
      .type("SumOut", s.sum_out)
      .type("OrderedOut", s.ordered_out)
      .type("RealOut", s.real_out)
      .type("Index", std::max(p.outputs, p.length) < 1 << 30 ? Element::u32 : Element::u64)
      .number("ops", s.ops)
      .number("softmax", s.softmax)
      .number("integer_bits", floating ? 0 : value_bits(p.in))
      .number("kept_rank", p.kept.size())
      .number("reduced_rank", p.reduced.size())
      .number("chunk", t.chunk)
      .number("batch", t.batch)
      .number("rows", t.rows)
      .number("lanes", t.lanes)
      .flag("is_signed", is_signed(p.in))
      .flag("across", t.across)
      .flag("peels", t.peels)
      .flag("snug", !t.peels && t.batch == ceil_div(t.steps, t.lanes))
      .flag("unit_stride", p.reduced[0].stride == 1)
      .flag("has_where", p.has_where)
      .number("where_step", step_beside(p, t, &Dim::where_stride, p.where_misalignment))
      .number("weight_step", step_beside(p, t, &Dim::weight_stride, p.weight_misalignment))
      .flag("out_packed", s.softmax && step_beside(p, t, &Dim::out_stride, 0) == 1);
  return config;
}

}  // namespace

Plan plan(const Settings& settings, const Problem& p, const GpuLimits& limits) {
  Tiling t = choose_tiling(settings, p, limits);
  int64_t tiles = ceil_div(p.outputs, t.tile_outputs()), block = t.batch * t.lanes;
  int64_t blocks = std::max<int64_t>(ceil_div(t.steps, block), 1);
  // A split costs a second launch, which a short row is not worth.
  int64_t splits =
      blocks <= (t.threads > 256 && tiles >= limits.cores ? most_blocks : 24)
          ? 1
          : std::max(ceil_div(blocks, most_blocks), std::min(8 * limits.cores / tiles, blocks / 4));
  Header header = {p.outputs, p.length, ceil_div(blocks, splits) * block};
  header.splits = splits = ceil_div(blocks * block, header.share);
  header.ddof = settings.ddof;
  header.misalignment = p.misalignment;

  Plan plan;
  if (splits > 1)
    plan.scratch.push_back(
        {Element::u64, std::popcount(settings.ops) * p.outputs * splits * (state_bytes / 8)});
  auto add = [&](bool saves, bool restores) {
    Launch launch{"reduce/reduce.h", "reduce::reduce", configure(settings, p, t)};
    launch.config.flag("saves", saves).flag("restores", restores).flag("one_block", blocks == 1);
    Binding in = {Source::input, 0, Access::read, p.in};
    launch.bind({in, p.has_where ? Binding{Source::input, 1, Access::read, Element::boolean} : in,
                 is_weighted(settings.softmax)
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
    launch.threadgroup_bytes = state_bytes * (t.across ? t.threads : t.threads / 32);
    launch.registers =
        t.across || settings.softmax || p.has_where || std::popcount(settings.ops) > 1 ? 84 : 64;
    if (sums_weights(settings.softmax) || (t.across && t.rows > 4 && settings.ops >> op_var))
      launch.registers = 128;
    launch.params_type = "reduce::Params<" + std::to_string(p.kept.size() + p.reduced.size()) + ">";
    int64_t groups = tiles * (restores && !settings.softmax ? 1 : splits);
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
