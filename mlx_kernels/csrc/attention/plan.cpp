#include "csrc/attention/plan.h"

#include "csrc/attention/tiling.h"
#include "csrc/attention/tuning.h"
#include "csrc/quantized/config.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::attention {

namespace {

class Planner {
 public:
  Planner(const Problem& problem, const GpuLimits& limits) : p_(problem), limits_(limits) {}

  Plan plan() {
    if (p_.has_cells() && p_.cell_count() > 0) add_classification();
    if (!p_.settings.is_backward()) return add_forward(), plan_;
    if (p_.queries * p_.heads > 0) {
      Problem p = p_;
      p.lay_out(role_out, p.heads, p.queries, p.key_size);
      add_pass(p, Pass::of_queries, output(0), output(0));
    }
    if (p_.keys > 0) {
      Problem p = p_;
      p.lay_out(role_out, p.key_heads, p.keys, p.key_size);
      p.lay_out(role_second_out, p.key_heads, p.keys, p.value_size);
      add_pass(p, Pass::of_keys, output(1), output(2));
    }
    return plan_;
  }

 private:
  Binding output(int index) const { return {Source::output, index, Access::create, p_.element()}; }

  Binding scratch(Element element, int64_t size) {
    plan_.scratch.push_back({element, size});
    return {Source::scratch, int(plan_.scratch.size()) - 1, Access::create, element};
  }

  static Binding to_read(Binding binding) { return binding.access = Access::read, binding; }

  // With what metal/attention/arrays.h reads.
  Launch start_launch(const char* kernel, const Problem& p, Binding out, Binding second_out) const {
    Launch launch{std::string("metal/attention/") + kernel + ".h",
                  std::string("attention::") + kernel};
    bool small_strides = true;
    for (const Operand& operand : p.operands)
      small_strides &=
          uint64_t(operand.strides.head | operand.strides.row | operand.strides.column) >> 30 == 0;
    for (int role = 0; role < role_cells; role++) {
      const Operand& operand = p.operands[role];
      launch.bind({{Source::input, std::max(operand.input, 0), Access::read, operand.element}});
    }
    Binding cells = cells_.value_or(launch.buffers[0]);
    launch.bind({cells, out, second_out});
    auto element = [&](Role role) { return p.operands[role].element; };
    launch.config.type("T", p.element())
        .type("Key", element(role_k))
        .type("Index", element(role_indices))
        .type("Mask", element(role_mask))
        .type("BlockMask", element(role_block_mask))
        .type("Segment", element(role_key_segments))
        .type("Sink", element(role_sinks))
        .type("Statistic", element(role_lse))
        .type("Cells", cells.element)
        .type("Out", out.element)
        .type("SecondOut", second_out.element)
        .type("Stride", small_strides ? Element::u32 : Element::i64)
        .flag("listed", p.is_listed())
        .flag("has_mask", p.has(role_mask))
        .flag("additive", p.is_additive())
        .flag("has_block_mask", p.has(role_block_mask))
        .flag("has_segments", p.has(role_key_segments))
        .flag("has_cells", cells_.has_value())
        .number("cell", p.cell())
        .number("block_shift", log2_of(p.settings.block))
        .number("batch_rank", p.batch.size());
    launch.params_type = "attention::Params<" + std::to_string(p.batch.size()) + ">";
    auto mark_absent = [&](int words) {
      for (int role = 0; role < roles; role++) {
        bool is_absent = role < role_cells ? !p.has(Role(role)) : role == role_cells && !cells_;
        launch.always_zero.insert(launch.always_zero.end(), words, is_absent);
      }
    };
    mark_absent(sizeof(Strides) / sizeof(uint32_t));
    launch.always_zero.resize(sizeof(Header) / sizeof(uint32_t));
    for (size_t d = 0; d < p.batch.size(); d++) {
      launch.always_zero.insert(launch.always_zero.end(), 2, false);
      mark_absent(2);
    }
    return launch;
  }

  void add(const Launch& launch, const Problem& p, Header header, int64_t groups, int64_t work) {
    add_launches(plan_, launch, groups, std::max<int64_t>(work, 1), limits_,
                 [&](Launch& part, int64_t first_group) {
                   header.first_group = first_group;
                   part.add_params(header);
                   for (const BatchDim& dim : p.batch) part.add_params(dim);
                 });
  }

  void add_classification() {
    Problem p = p_.of_cells();
    Binding cells = scratch(Element::u8, p.cell_count());
    Launch launch = start_launch("classify", p, cells, cells);
    launch.config.number("mask_width", power_dividing(p.vector_width(role_mask) | p.keys));
    launch.threads = 256;
    Header header = p.header();
    header.lines = p.batch_count() * header.cell_heads;
    int per_group = launch.threads / simd_lanes;
    add(launch, p, header, ceil_div(p.cell_count(), per_group),
        per_group * p.cell() * p.cell() * memory_work);
    cells_ = to_read(cells);
  }

  void add_forward() {
    Problem p = p_;
    p.lay_out(role_out, p.heads, p.queries, p.value_size);
    p.lay_out(role_second_out, p.heads, p.queries, 1);
    Binding out = output(0), lse = p.settings.with_lse
                                       ? Binding{Source::output, 1, Access::create, Element::f32}
                                       : out;
    Tiling t = choose_tiling(p, Pass::forward, limits_);
    // A tile's queries see a little more than one of them does.
    int64_t steps = ceil_div(std::min(p.columns, p.band_width() + t.rows + t.step), t.step);
    int64_t simdgroups = p.batch_count() * p.heads / t.packed_heads * p.tiles(t.rows) * t.parts *
                         t.threads() / simd_lanes;
    int64_t splits = std::min<int64_t>(limits_.cores * t.simdgroups_per_core / simdgroups,
                                       steps / gpu_tuning.least_split_steps);
    int64_t bytes = steps * t.step * (p.key_size + p.value_size) * info(p.element()).bytes;
    if (limits_.is_tuned && bytes <= gpu_tuning.most_unsplit_bytes) splits = 1;
    if (splits < 2) return add_pass(p, Pass::forward, out, lse);

    int64_t split_steps = ceil_div(steps, splits), rows = p.batch_count() * p.heads * p.queries;
    BatchDim dim{ceil_div(steps, split_steps)};
    dim.strides[role_out] = rows * p.value_size, dim.strides[role_second_out] = rows;
    p.batch.insert(p.batch.begin(), dim);
    Binding results = scratch(Element::f32, dim.extent * rows * p.value_size);
    Binding logarithms = scratch(Element::f32, dim.extent * rows);
    add_pass(p, Pass::forward, results, logarithms, split_steps * t.step);

    Launch launch{"metal/attention/merge.h", "attention::merge"};
    launch.config.type("T", p.element())
        .type("Lse", lse.element)
        .number("value_size", p.value_size)
        .flag("writes_lse", p.settings.with_lse);
    launch.threads = dim.extent > 64 ? power_below(limits_.max_threads) : 256;
    launch.threadgroup_bytes = 2 * launch.threads * sizeof(float);
    launch.bind({to_read(results), to_read(logarithms), out, lse});
    launch.params_type = "attention::MergeParams";
    add_launches(plan_, launch, rows * ceil_div(p.value_size, simd_lanes),
                 dim.extent * simd_lanes * memory_work, limits_,
                 [&](Launch& part, int64_t first_group) {
                   part.add_params(MergeParams{rows, first_group, uint32_t(p.queries),
                                               uint32_t(p.heads), uint32_t(dim.extent)});
                 });
  }

  void add_pass(const Problem& p, Pass pass, Binding out, Binding second_out,
                int64_t split_keys = 0) {
    Tiling t = choose_tiling(p, pass, limits_);
    bool of_keys = pass == Pass::of_keys, aligned = true;
    for (Role role : {role_q, role_k, role_v, role_cotangent})
      aligned &= !p.has(role) || p.operands[role].element != p.element() ||
                 p.vector_width(role) * info(p.element()).bytes == max_alignment;
    Launch launch =
        start_launch(pass == Pass::forward ? "forward" : "backward", p, out, second_out);
    auto format = [&](quantized::Format format, Role role) {
      return quantized::configure(format, p.element(), p.element(), true,
                                  format ? p.vector_width(role) : 1, limits_);
    };
    launch.config.nested("KeyFormat", format(p.settings.key_format, role_k))
        .nested("ValueFormat", format(p.settings.value_format, role_v))
        .flag("packed", p.settings.is_packed())
        .number("key_size", p.key_size)
        .number("value_size", p.value_size)
        .number("rows", t.rows)
        .number("team_rows", t.team_rows)
        .number("packed_heads", t.packed_heads)
        .number("step", t.step)
        .number("stages", t.stages)
        .number("lag", t.lag)
        .number("piece", t.piece)
        .number("parts", t.parts)
        .number("key_part", t.key_part)
        .number("value_part", t.value_part)
        .number("key_width", t.key_width)
        .number("value_width", t.value_width)
        .number("tile_bytes", t.tile_bytes)
        .flag("wgmma", t.wgmma)
        .flag("in_registers", t.in_registers)
        .flag("tf32", limits_.tf32 && p.element() == Element::f32)
        .flag("aligned", aligned)
        .flag("backward", pass != Pass::forward)
        .flag("rows_are_keys", of_keys)
        .flag("grouped", of_keys && p.heads_per_key() > 1)
        .flag("split", split_keys)
        .flag("writes_lse", split_keys || p.settings.with_lse)
        .flag("has_sinks", p.has(role_sinks))
        .flag("has_softcap", p.settings.softcap)
        .flag("plain", p.settings.scale > 0 && !p.settings.softcap && !p.is_additive());
    launch.threads = t.threads();
    launch.threadgroup_bytes = t.bytes;
    launch.registers = t.registers;

    Header header = p.header();
    int64_t heads_per_line = of_keys ? p.heads_per_key() : t.packed_heads;
    int64_t columns = of_keys ? p.queries * heads_per_line : split_keys ? split_keys : p.columns;
    int64_t line_bytes =
        std::max<int64_t>(columns, 1) * (p.key_size + p.value_size) * info(p.element()).bytes;
    header.lines = p.batch_count() * (of_keys ? p.key_heads : p.heads / heads_per_line);
    header.bunch = std::max<int64_t>(gpu_tuning.bunch_bytes / line_bytes, 1) *
                   (of_keys ? 1 : p.heads_per_key() / heads_per_line);
    header.bunch = std::min(header.bunch, header.lines);
    header.tiles =
        pass == Pass::forward ? p.tiles(t.rows) : ceil_div(of_keys ? p.keys : p.queries, t.rows);
    header.split_keys = split_keys;
    int64_t seen = std::min(columns, (p.band.most - int64_t(p.band.least) + t.rows + t.step) *
                                         (of_keys ? heads_per_line : 1));
    int64_t work = 2 * t.rows * (p.is_listed() ? columns : seen) * (p.key_size + p.value_size);
    // A launch that leaves cores idle would take as long as one that does not.
    add(launch, p, header, int64_t(header.lines) * header.tiles * t.parts,
        std::min(work, limits_.max_launch_work / (2 * limits_.cores)));
  }

  const Problem& p_;
  const GpuLimits& limits_;
  Plan plan_;
  std::optional<Binding> cells_;
};

}  // namespace

Plan plan(Problem problem, const GpuLimits& limits) {
  return Planner(problem, limits).plan();
}

}  // namespace mk::attention
