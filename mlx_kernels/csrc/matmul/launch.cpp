#include "csrc/matmul/launch.h"

#include "csrc/broadcast/plan.h"
#include "csrc/quantized/config.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::matmul {

namespace {

// A mark for each word of the parameters.
std::vector<bool> words_of_absent_arrays(const Problem& p) {
  std::vector<bool> marks;
  auto add_strides = [&](int words, bool is_used) {
    for (int role = 0; role < roles; role++)
      marks.insert(marks.end(), words, !is_used || (role != role_out && !p.has(Role(role))));
  };
  auto add_dim = [&](bool is_used) {
    marks.insert(marks.end(), 2, !is_used);
    add_strides(2, is_used);
  };
  add_strides(4, true);
  add_dim(p.has(role_a_index));
  add_dim(p.has(role_b_index));
  marks.resize(sizeof(Header) / sizeof(uint32_t));
  for (size_t d = 0; d < p.batch.size() + p.summed.size(); d++) add_dim(true);
  return marks;
}

}  // namespace

void split_k(Plan& plan, Problem& p, int64_t splits) {
  int64_t depth = round_up(ceil_div(p.k, std::max<int64_t>(splits, 1)), split_unit);
  if (depth >= p.k || p.segmented || p.scatters()) return;
  BatchDim dim = splits_of_k(p, depth);
  p.batch.insert(p.batch.begin(), dim);
  p.split_depth = depth;
  p.operands[role_out].element = Element::f32;
  p.operands[role_out].scratch = plan.scratch.size();
  plan.scratch.push_back({Element::f32, dim.extent * dim.strides[role_out]});
}

Launch start_launch(const std::string& family, const Problem& p, const GpuLimits& limits) {
  Launch launch{"metal/matmul/" + family + "/product.h", family + "::product"};
  bool small_strides = true;
  for (int role = 0; role < roles; role++) {
    // The kernels find what they need of it in role_order.
    if (role == role_out_index) continue;
    const Operand& operand = p.operands[role];
    small_strides &= uint64_t(operand.strides.row | operand.strides.column) >> 32 == 0;
    Binding binding = role == role_out ? Binding{Source::output, 0, Access::create, operand.element}
                                       : Binding{Source::input, std::max(operand.input, 0),
                                                 Access::read, operand.element};
    if (operand.scratch >= 0) binding.source = Source::scratch, binding.index = operand.scratch;
    launch.bind({binding});
  }
  bool by_rows = p.is_quantized(role_a) == p.quantized_along_k;
  launch.config.type("T", p.element())
      .type("A", p.operands[role_a].element)
      .type("B", p.operands[role_b].element)
      .type("AIndex", p.operands[role_a_index].element)
      .type("BIndex", p.operands[role_b_index].element)
      .type("Order", p.operands[role_order].element)
      .nested("Format", quantized::configure(
                            p.format, p.operands[role_scales].element,
                            p.operands[role_biases].element, p.has(role_biases),
                            p.format ? p.vector_width(p.quantized_role, by_rows) : 1, limits))
      .type("OutMask", p.operands[role_out_mask].element)
      .type("LhsMask", p.operands[role_lhs_mask].element)
      .type("RhsMask", p.operands[role_rhs_mask].element)
      .type("Threshold", p.operands[role_threshold].element)
      .type("Out", p.operands[role_out].element)
      .type("Stride", small_strides ? Element::u32 : Element::i64)
      .flag("has_out_mask", p.has(role_out_mask))
      .flag("has_lhs_mask", p.has(role_lhs_mask))
      .flag("has_rhs_mask", p.has(role_rhs_mask))
      .flag("quantizes_a", p.is_quantized(role_a))
      .flag("quantizes_b", p.is_quantized(role_b))
      .flag("dense_scales", p.has_dense_scales())
      .flag("quantized_along_k", p.quantized_along_k)
      .flag("gathers_a", p.has(role_a_index))
      .flag("gathers_b", p.has(role_b_index))
      .flag("scatters", p.scatters())
      .flag("joins_terms", p.joins_terms())
      .flag("segmented", p.segmented)
      .flag("split", p.split_depth)
      .number("m_shift", block_shift(p.blocks.m))
      .number("n_shift", block_shift(p.blocks.n))
      .number("k_shift", block_shift(p.blocks.k))
      .number("batch_rank", p.batch.size())
      .number("summed_rank", p.summed.size());
  launch.params_type = "matmul::Params<" + std::to_string(p.batch.size() + p.summed.size()) + ">";
  launch.always_zero = words_of_absent_arrays(p);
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
