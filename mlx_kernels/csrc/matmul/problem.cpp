#include "csrc/matmul/problem.h"

#include "csrc/runtime/dims.h"

#include <cmath>

#include "csrc/runtime/arithmetic.h"
#include "mlx/utils.h"

namespace mk::matmul {

namespace {

mx::Shape full_batch(const std::vector<mx::Shape>& shapes) {
  mx::Shape batch;
  for (const mx::Shape& shape : shapes) {
    if (shape.size() > 2)
      batch = mx::broadcast_shapes(batch, mx::Shape(shape.begin(), shape.end() - 2));
  }
  return batch;
}

struct Axis {
  int64_t& extent;
  int& block;
  // Each operand's stride along the axis, or null if the operand lacks it.
  std::array<int64_t*, roles> strides;
};

bool is_mask(int role) {
  return role == role_out_mask || role == role_lhs_mask || role == role_rhs_mask;
}

// Makes `dim` the outer part of the axis, if every operand goes on from the one into the other.
bool fold(Axis axis, const BatchDim& dim) {
  if (axis.extent * dim.extent > INT32_MAX) return false;
  bool masks_change = false;
  for (int role = 0; role < roles; role++) {
    int64_t outer = dim.strides[role];
    masks_change |= is_mask(role) && outer != 0;
    if (!axis.strides[role]) {
      if (outer != 0) return false;
    } else if (axis.extent != 1) {
      int64_t inner = *axis.strides[role];
      int block = is_mask(role) && inner != 0 ? axis.block : 1;
      if (axis.extent % block != 0 || outer != inner * (axis.extent / block)) return false;
    }
  }
  if (axis.extent == 1) {
    for (int role = 0; role < roles; role++) {
      if (axis.strides[role]) *axis.strides[role] = dim.strides[role];
    }
    axis.block = masks_change;
  }
  axis.extent *= dim.extent;
  return true;
}

void fold_batches(Problem& p) {
  auto row = [&](Role role) { return &p.operands[role].strides.row; };
  auto column = [&](Role role) { return &p.operands[role].strides.column; };
  Axis m = {p.m,
            p.blocks.m,
            {row(role_a), {}, row(role_out_mask), row(role_lhs_mask), {}, {}, row(role_out)}};
  Axis n = {p.n,
            p.blocks.n,
            {nullptr,
             column(role_b),
             column(role_out_mask),
             {},
             column(role_rhs_mask),
             column(role_threshold),
             column(role_out)}};
  Axis k = {p.k,
            p.blocks.k,
            {column(role_a),
             row(role_b),
             {},
             column(role_lhs_mask),
             row(role_rhs_mask),
             row(role_threshold),
             {}}};
  BatchDims batch, summed;
  for (const BatchDim& dim : p.batch) {
    if (!fold(n, dim) && !fold(m, dim)) batch.push_back(dim);
  }
  for (const BatchDim& dim : p.summed) {
    if (!fold(k, dim)) summed.push_back(dim);
  }
  p.batch = std::move(batch);
  p.summed = std::move(summed);
}

}  // namespace

int64_t Problem::batch_count() const {
  return size_of(batch);
}

int64_t Problem::terms() const {
  return size_of(summed);
}

Header Problem::header() const {
  Header header{};
  for (int role = 0; role < roles; role++) header.strides[role] = operands[role].strides;
  header.m = m, header.n = n, header.k = k, header.terms = terms();
  header.split_depth = split_depth;
  header.fill = fill, header.threshold = threshold;
  return header;
}

Problem Problem::transposed() const {
  Problem t = *this;
  std::swap(t.m, t.n);
  std::swap(t.blocks.m, t.blocks.n);
  auto swap_sides = [](auto& by_role) {
    std::swap(by_role[role_a], by_role[role_b]);
    std::swap(by_role[role_lhs_mask], by_role[role_rhs_mask]);
  };
  swap_sides(t.operands);
  for (Operand& operand : t.operands) std::swap(operand.strides.row, operand.strides.column);
  for (BatchDim& dim : t.batch) swap_sides(dim.strides);
  for (BatchDim& dim : t.summed) swap_sides(dim.strides);
  return t;
}

int Problem::vector_width(Role role, bool along_rows) const {
  const Operand& operand = operands[role];
  if ((along_rows ? operand.strides.column : operand.strides.row) != 1) return 1;
  int bytes = info(operand.element).bytes;
  int64_t bits = (max_alignment | operand.misalignment) / bytes;
  bits |= along_rows ? operand.strides.row : operand.strides.column;
  for (const BatchDim& dim : batch) bits |= dim.strides[role];
  for (const BatchDim& dim : summed) bits |= dim.strides[role];
  return power_dividing(bits);
}

int block_shift(int block) {
  return block == 0 ? 30 : log2_of(block);
}

mx::Shape result_shape(const Settings& settings, const std::vector<mx::Shape>& shapes) {
  mx::Shape shape = full_batch(shapes);
  if (settings.summed) {
    const mx::Shape& like = shapes[settings.inputs[role_out]];
    for (int d = settings.mapped, rank = shape.size(); d < rank; d++) {
      int at = int(like.size()) - 2 - (rank - d);
      shape[d] = at < 0 ? 1 : like[at];
    }
  }
  shape.push_back(shapes[0].end()[-2]);
  shape.push_back(shapes[1].back());
  return shape;
}

Problem make_problem(const Settings& settings, Views inputs) {
  for (int role = 0; role < roles; role++) {
    if (!settings.has(Role(role)) || !settings.is_vector(role)) continue;
    inputs[settings.inputs[role]].shape.push_back(1);
    inputs[settings.inputs[role]].strides.push_back(0);
  }
  std::vector<mx::Shape> shapes;
  for (const View& input : inputs) shapes.push_back(input.shape);
  mx::Shape batch = full_batch(shapes), result = result_shape(settings, shapes);
  mx::Strides out_strides(result.size(), 1);
  for (int d = int(result.size()) - 2; d >= 0; d--)
    out_strides[d] = out_strides[d + 1] * result[d + 1];
  auto stride = [&](int role, int back) -> int64_t {
    if (role == role_out) return stride_from_end(result, out_strides, back);
    int input = settings.inputs[role];
    return input < 0 ? 0 : stride_from_end(inputs[input].shape, inputs[input].strides, back);
  };

  Problem p{result.end()[-2], result.back(), shapes[0].back(), settings.blocks};
  p.fill = settings.fill;
  p.threshold = settings.threshold;
  for (int role = 0; role < roles; role++) {
    int input = role == role_out ? -1 : settings.inputs[role];
    const View& view = inputs[std::max(input, 0)];
    p.operands[role] = {
        input, view.element, input < 0 ? 0 : view.misalignment, {stride(role, 2), stride(role, 1)}};
  }
  if (settings.unrounded && p.element() != Element::f64)
    p.operands[role_out].element = Element::f32;
  p.result = p.operands[role_out].element;
  if (!p.strides(role_out_mask).row && !p.strides(role_lhs_mask).row) p.blocks.m = 0;
  if (!p.strides(role_out_mask).column && !p.strides(role_rhs_mask).column) p.blocks.n = 0;
  if (!p.strides(role_lhs_mask).column && !p.strides(role_rhs_mask).row) p.blocks.k = 0;

  for (int d = int(batch.size()) - 1; d >= 0; d--) {
    if (batch[d] == 1) continue;
    BatchDim dim{batch[d]};
    for (int role = 0; role < roles; role++) dim.strides[role] = stride(role, result.size() - d);
    extend(result[d] == batch[d] ? p.batch : p.summed, dim, &BatchDim::strides);
  }
  if (p.terms() == 0) p.k = 0;
  fold_batches(p);
  return p;
}

bool suits_gemm(const Problem& p, int most_vectors) {
  int block = std::max({p.blocks.m, p.blocks.n, p.blocks.k});
  for (int side : {p.blocks.m, p.blocks.n, p.blocks.k}) {
    if (side != 0 && (side != block || side < 16)) return false;
  }
  bool contiguous = p.strides(role_out).row == 1 || p.strides(role_out).column == 1;
  return std::min(p.m, p.n) > most_vectors && contiguous && !p.has_threshold();
}

}  // namespace mk::matmul
