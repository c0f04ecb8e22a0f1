#include "csrc/matmul/problem.h"

#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/dims.h"

namespace mk::matmul {

namespace {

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
  Axis m = {p.m, p.blocks.m}, n = {p.n, p.blocks.n}, k = {p.k, p.blocks.k};
  for (Role role : {role_a, role_out_mask, role_lhs_mask, role_out}) m.strides[role] = row(role);
  for (Role role : {role_b, role_out_mask, role_rhs_mask, role_threshold, role_out})
    n.strides[role] = column(role);
  for (Role role : {role_a, role_lhs_mask}) k.strides[role] = column(role);
  for (Role role : {role_b, role_rhs_mask, role_threshold}) k.strides[role] = row(role);
  BatchDims batch, summed;
  for (const BatchDim& dim : p.batch) {
    if ((p.format || !fold(n, dim)) && !fold(m, dim)) batch.push_back(dim);
  }
  for (const BatchDim& dim : p.summed) {
    if (p.format || p.scatters() || !fold(k, dim)) summed.push_back(dim);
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

bool Problem::has_dense_scales() const {
  auto [row, column] = strides(role_scales);
  bool alike = strides(role_biases).row == row && strides(role_biases).column == column;
  return format && (is_quantized(role_a) == quantized_along_k ? column : row) == 1 &&
         (alike || format.coding != quantized::affine);
}

bool Problem::joins_rows() const {
  if (!sorted || m != 1 || batch.size() != 1 || !summed.empty()) return false;
  const int64_t* steps = batch[0].strides;
  return has(role_b_index) && !has(role_a_index) && !scatters() &&
         (steps[role_b] | steps[role_scales] | steps[role_biases]) == 0;
}

Header Problem::header() const {
  Header header{};
  for (int role = 0; role < roles; role++) header.strides[role] = operands[role].strides;
  std::ranges::copy(stacks, header.stacks);
  header.m = m, header.n = n, header.k = k, header.terms = terms();
  header.split_depth = split_depth;
  header.fill = fill, header.threshold = threshold;
  return header;
}

Problem Problem::transposed() const {
  Problem t = *this;
  std::swap(t.m, t.n);
  std::swap(t.blocks.m, t.blocks.n);
  swap_sides(t.operands);
  for (int role = 0; role < roles; role++) {
    Strides& strides = t.operands[role].strides;
    if (role != role_order) std::swap(strides.row, strides.column);
  }
  for (BatchDim& dim : t.batch) swap_sides(dim.strides);
  for (BatchDim& dim : t.summed) swap_sides(dim.strides);
  std::swap(t.stacks[0], t.stacks[1]);
  for (BatchDim& dim : t.stacks) swap_sides(dim.strides);
  t.is_transposed = !is_transposed;
  t.quantized_role = quantized_role == role_a ? role_b : role_a;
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
  for (const BatchDim& dim : stacks) bits |= dim.strides[role];
  return power_dividing(bits);
}

int block_shift(int block) {
  return block == 0 ? 30 : log2_of(block);
}

Problem make_problem(const Settings& settings, const Views& inputs) {
  Matrices matrices = matrices_of(settings, inputs);
  mx::Shape batch = full_batch(matrices);
  matrices[role_out] = result_matrix(settings, matrices);
  const Matrix& result = *matrices[role_out];
  auto stride = [&](int role, int back) -> int64_t {
    const auto& matrix = matrices[role];
    return matrix ? stride_from_end(matrix->shape, matrix->strides, back) : 0;
  };

  Problem p{result.rows(), result.columns(), matrices[role_a]->columns(), settings.blocks};
  p.fill = settings.fill;
  p.threshold = settings.threshold;
  p.format = settings.format;
  p.quantized_along_k = settings.transposed;
  p.sorted = settings.sorted;
  for (int role = 0; role < roles; role++) {
    int input = role == role_out ? -1 : settings.inputs[role];
    const View& view = inputs[std::max(input, 0)];
    p.operands[role] = {
        input, view.element, input < 0 ? 0 : view.misalignment, {stride(role, 2), stride(role, 1)}};
    if (input < 0 || !settings.is_stack(role)) continue;
    p.stacks[role != role_a].strides[role] = matrices[role]->stack_stride;
    if (role <= role_b) p.stacks[role].extent = matrices[role]->stack_size;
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
    for (int role = 0; role < roles; role++) dim.strides[role] = stride(role, batch.size() + 2 - d);
    extend(result.shape[d] == batch[d] ? p.batch : p.summed, dim, &BatchDim::strides);
  }
  for (int role : {role_a, role_b}) {
    if (settings.is_stack(role) && p.stacks[role].extent == 0) p.k = 0;
  }
  if (p.terms() == 0) p.k = 0;
  fold_batches(p);
  if (p.scatters()) {
    p.batch.insert(p.batch.begin(), BatchDim{result.stack_size})->strides[role_out] =
        result.stack_stride;
  }
  if (p.joins_terms()) {
    p.operands[role_a].strides.column = p.summed[0].strides[role_a];
    p.operands[role_b].strides.row = p.summed[0].strides[role_b];
  }
  return p;
}

Problem with_joined_rows(Problem p, int64_t rows) {
  p.m = rows;
  for (Role role : {role_a, role_out}) p.operands[role].strides.row = p.batch[0].strides[role];
  return p;
}

BatchDim splits_of_k(const Problem& p, int64_t depth) {
  int64_t blocks = p.blocks.k ? depth / p.blocks.k : 0;
  BatchDim dim{ceil_div(p.k, depth)};
  dim.strides[role_a] = depth * p.strides(role_a).column;
  dim.strides[role_b] = depth * p.strides(role_b).row;
  dim.strides[role_threshold] = depth * p.strides(role_threshold).row;
  dim.strides[role_lhs_mask] = blocks * p.strides(role_lhs_mask).column;
  dim.strides[role_rhs_mask] = blocks * p.strides(role_rhs_mask).row;
  if (p.format) {
    auto k_stride = [&](Role role) {
      return p.is_quantized(role_a) ? p.strides(role).column : p.strides(role).row;
    };
    Role role = p.quantized_role;
    if (p.quantized_along_k) dim.strides[role] = depth * p.format.bits / 32 * k_stride(role);
    for (Role side : {role_scales, role_biases})
      dim.strides[side] = depth / (p.quantized_along_k ? p.format.group : 1) * k_stride(side);
  }
  dim.strides[role_out] = p.batch_count() * p.m * p.n;
  return dim;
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
