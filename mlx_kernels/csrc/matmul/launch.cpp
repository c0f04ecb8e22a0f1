#include "csrc/matmul/launch.h"

#include "csrc/broadcast/plan.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::matmul {

void split_k(Plan& plan, Problem& p, int64_t splits) {
  // A multiple of every block and step.
  int64_t depth = round_up(ceil_div(p.k, std::max<int64_t>(splits, 1)), 128);
  if (depth >= p.k) return;
  int64_t blocks = p.blocks.k ? depth / p.blocks.k : 0;
  BatchDim dim{ceil_div(p.k, depth)};
  dim.strides[role_a] = depth * p.strides(role_a).column;
  dim.strides[role_b] = depth * p.strides(role_b).row;
  dim.strides[role_threshold] = depth * p.strides(role_threshold).row;
  dim.strides[role_lhs_mask] = blocks * p.strides(role_lhs_mask).column;
  dim.strides[role_rhs_mask] = blocks * p.strides(role_rhs_mask).row;
  dim.strides[role_out] = p.batch_count() * p.m * p.n;
  p.batch.insert(p.batch.begin(), dim);
  p.split_depth = depth;
  p.operands[role_out].element = Element::f32;
  p.operands[role_out].scratch = plan.scratch.size();
  plan.scratch.push_back({Element::f32, dim.extent * dim.strides[role_out]});
}

Launch start_launch(const std::string& family, const Problem& p) {
  Launch launch{"metal/matmul/" + family + "/product.h", family + "::product"};
  bool small_strides = true;
  for (int role = 0; role < roles; role++) {
    const Operand& operand = p.operands[role];
    small_strides &= uint64_t(operand.strides.row | operand.strides.column) >> 32 == 0;
    Binding binding = role == role_out ? Binding{Source::output, 0, Access::create, operand.element}
                                       : Binding{Source::input, std::max(operand.input, 0),
                                                 Access::read, operand.element};
    if (operand.scratch >= 0) binding.source = Source::scratch, binding.index = operand.scratch;
    launch.bind({binding});
  }
  launch.config.type("T", p.element())
      .type("OutMask", p.operands[role_out_mask].element)
      .type("LhsMask", p.operands[role_lhs_mask].element)
      .type("RhsMask", p.operands[role_rhs_mask].element)
      .type("Threshold", p.operands[role_threshold].element)
      .type("Out", p.operands[role_out].element)
      .type("Stride", small_strides ? Element::u32 : Element::i64)
      .flag("has_out_mask", p.has(role_out_mask))
      .flag("has_lhs_mask", p.has(role_lhs_mask))
      .flag("has_rhs_mask", p.has(role_rhs_mask))
      .flag("split", p.split_depth)
      .number("m_shift", block_shift(p.blocks.m))
      .number("n_shift", block_shift(p.blocks.n))
      .number("k_shift", block_shift(p.blocks.k))
      .number("batch_rank", p.batch.size())
      .number("summed_rank", p.summed.size());
  launch.params_type = "matmul::Params<" + std::to_string(p.batch.size() + p.summed.size()) + ">";
  return launch;
}

void add_tiles(Plan& plan, const Launch& launch, const Problem& p, int tile_rows, int tile_columns,
               int64_t depth_work, const GpuLimits& limits) {
  Header header = p.header();
  header.row_tiles = ceil_div(p.m, tile_rows);
  header.column_tiles = ceil_div(p.n, tile_columns);
  int64_t groups = p.batch_count() * header.row_tiles * header.column_tiles;
  int64_t work = depth_work * (p.split_depth ? p.split_depth : p.k) * p.terms() +
                 tile_rows * tile_columns * memory_work;
  add_launches(plan, launch, groups, work, limits, [&](Launch& part, int64_t first_group) {
    header.first_group = first_group;
    part.add_params(header);
    for (const BatchDim& dim : p.batch) part.add_params(dim);
    for (const BatchDim& dim : p.summed) part.add_params(dim);
  });
  if (p.split_depth) {
    int64_t splits = p.batch[0].extent, outputs = p.batch[0].strides[role_out];
    Binding partials = {Source::scratch, p.operands[role_out].scratch, Access::read, Element::f32};
    sum_to::add_sum(plan, sum_to::sum_of_shares(splits, outputs, p.result), partials, partials,
                    limits);
  }
}

}  // namespace mk::matmul
