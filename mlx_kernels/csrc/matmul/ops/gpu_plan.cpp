// Chooses between the GEMM and the GEMV on a GPU, after joining rows that share an expert.
#include "csrc/matmul/ops/gpu_plan.h"

#include "csrc/matmul/gemm/plan.h"
#include "csrc/matmul/gemv/plan.h"
#include "csrc/matmul/ops/tuning.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::matmul {

namespace {

// The host cannot see the indices. So there are groups for as many segments as sorted ones can
// give, and a first launch lists the segments.
void cut_into_segments(Plan& plan, Problem& p, const GpuLimits& limits) {
  int64_t rows = p.batch[0].extent, experts = p.stacks[role_b].extent;
  if (rows < segment_tuning.least_rows_per_expert * std::max<int64_t>(experts, 1)) return;
  int longest = std::clamp<int64_t>(
      power_above(rows * 5 / 4 / std::max<int64_t>(experts, 1)), segment_tuning.shortest,
      limits.has_wgmma ? segment_tuning.longest_with_wgmma : segment_tuning.longest);

  const Operand& index = p.operands[role_b_index];
  Operand& segments = p.operands[role_order];
  segments.element = Element::u32;
  segments.scratch = plan.scratch.size();
  plan.scratch.push_back({Element::u32, rows + 2});
  Launch& launch =
      plan.launches.emplace_back(Launch{"metal/matmul/segments.h", "matmul::find_segments"});
  launch.config.type("Index", index.element).number("longest", longest);
  launch.groups = 1;
  launch.threads = std::min(limits.max_threads, segment_tuning.threads);
  launch.threadgroup_bytes = 2 * launch.threads * sizeof(uint32_t);
  launch.bind({{Source::input, index.input, Access::read, index.element},
               {Source::scratch, segments.scratch, Access::create, Element::u32}});
  launch.params_type = "matmul::SegmentParams";
  launch.add_params(SegmentParams{rows, p.batch[0].strides[role_b_index]});

  p = with_joined_rows(p, longest);
  p.segmented = true;
  p.batch[0].extent = std::min(rows, rows / longest + experts + 1);
}

int most_vectors(const Problem& p, const GpuLimits& limits) {
  if (gemv::takes_fragments(p, limits)) return vector_limits.in_fragments;
  if (p.format && !p.quantized_along_k) return vector_limits.across_codes;
  bool has_enough_tiles = p.batch_count() * std::max(p.m, p.n) >= 32 * limits.cores;
  return limits.has_wgmma && info(p.element()).bytes == 2 && has_enough_tiles
             ? vector_limits.with_wgmma
             : vector_limits.usual;
}

}  // namespace

Plan plan_product(Problem p, const GpuLimits& limits) {
  Plan plan;
  if (p.joins_rows() && p.batch[0].extent < INT32_MAX) cut_into_segments(plan, p, limits);
  (suits_gemm(p, most_vectors(p, limits)) ? gemm::add_product : gemv::add_product)(plan, p, limits);
  return plan;
}

}  // namespace mk::matmul
