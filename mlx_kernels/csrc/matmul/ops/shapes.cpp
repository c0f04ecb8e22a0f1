#include "csrc/matmul/ops/shapes.h"

#include "csrc/runtime/graph/op.h"

namespace mk::matmul {

namespace {

const char* name_of(const Settings& settings, int role) {
  constexpr const char* names[][3] = {{"a", "mat", "x"},
                                      {"b", "vec", "w"},
                                      {"mask_out", "mask_out"},
                                      {"mask_lhs", "mask_mat"},
                                      {"mask_rhs", "mask_vec", "mask_w"},
                                      {"", "threshold"}};
  constexpr const char* later[] = {"scales", "biases", "lhs_indices", "rhs_indices"};
  if (role <= role_threshold) return names[role][settings.format ? 2 : settings.vectors];
  return role <= role_b_index ? later[role - role_scales] : "an operand";
}

// One scale, and perhaps one bias, for each group of each stored row.
void check_groups(const Settings& settings, const std::vector<mx::array>& inputs) {
  auto [coding, bits, group] = settings.format;
  const mx::array& w = inputs[role_b];
  int64_t row_bits = 32 * int64_t(w.shape(-1));
  if (row_bits % (bits * group) != 0 || row_bits / bits > INT32_MAX) {
    refuse(
        settings.op, "w has shape ", w.shape(), ", but with bits=", bits, " and group_size=", group,
        " its last axis must be a multiple of ", bits * group / 32,
        ", for fewer than 2^31 values. Pass the bits and group_size that it was quantized with.");
  }
  int axes = 2 + settings.is_stack(role_b), groups = row_bits / (bits * group);
  for (Role role : {role_scales, role_biases}) {
    if (role == role_biases && coding != quantized::affine) continue;
    const mx::Shape& shape = inputs[settings.inputs[role]].shape();
    if (shape.back() == groups &&
        std::equal(shape.end() - axes, shape.end() - 1, w.shape().end() - axes))
      continue;
    mx::Shape expected = w.shape();
    expected.back() = groups;
    refuse(settings.op, name_of(settings, role), " has shape ", shape, ", but must have shape ",
           expected, " for w of shape ", w.shape(), " with bits=", bits, " and group_size=", group,
           ". Pass the bits and group_size that it was quantized with.");
  }
}

}  // namespace

mx::Shape checked_shape(const Settings& settings, const std::vector<mx::array>& inputs) {
  const char* op = settings.op;
  if (settings.format) check_groups(settings, inputs);
  Matrices matrices = matrices_of(settings, inputs);
  auto shown = [&](Role role) { return inputs[settings.inputs[role]].shape(); };

  int m = matrices[role_a]->rows(), k = matrices[role_a]->columns(),
      n = matrices[role_b]->columns();
  if (int depth = matrices[role_b]->rows(); depth != k) {
    if (settings.format) {
      refuse(op, "x has shape ", shown(role_a), ", but its last axis must be ", depth,
             " for w of shape ", shown(role_b), " with bits=", settings.format.bits,
             " and transpose=", settings.transposed ? "True." : "False.");
    }
    refuse(op, name_of(settings, role_a), " has shape ", shown(role_a), " and ",
           name_of(settings, role_b), " has shape ", shown(role_b), ", but its inner size must be ",
           k, " too.");
  }
  auto check_grid = [&](Role role, int rows, int columns, int row_block, int column_block) {
    if (!settings.has(role)) return;
    const int* grid = matrices[role]->shape.end() - 2;
    mx::Shape expected = {int(ceil_div(rows, row_block)), int(ceil_div(columns, column_block))};
    if ((grid[0] == 1 || grid[0] == expected[0]) && (grid[1] == 1 || grid[1] == expected[1]))
      return;
    if (settings.transposed) std::swap(expected[0], expected[1]);
    if (settings.is_vector(role)) expected.pop_back();
    refuse(op, name_of(settings, role), " has shape ", shown(role), ", but must broadcast to ",
           expected, " after its batch axes.");
  };
  const Blocks& blocks = settings.blocks;
  check_grid(role_out_mask, m, n, blocks.m, blocks.n);
  check_grid(role_lhs_mask, m, k, blocks.m, blocks.k);
  check_grid(role_rhs_mask, k, n, blocks.k, blocks.n);
  check_grid(role_threshold, k, n, 1, 1);

  mx::Shape batch;
  for (int role = 0; role < roles; role++) {
    if (!matrices[role] || matrices[role]->shape.size() == 2) continue;
    try {
      batch = mx::broadcast_shapes(batch, matrices[role]->batch());
    } catch (const std::invalid_argument&) {
      refuse(op, name_of(settings, role), " has shape ", shown(Role(role)),
             ", but its batch axes must broadcast with ", batch, ".");
    }
  }
  if (settings.summed && settings.has(role_out_mask) &&
      has_more_batches(inputs[settings.inputs[role_out_mask]], inputs[settings.inputs[role_out]],
                       settings.mapped)) {
    refuse(op,
           "This gradient was compiled for a mask that is the same for the whole batch. Compile it "
           "without shapeless=True.");
  }
  Matrix result = result_matrix(settings, matrices);
  mx::Shape& shape = result.shape;
  if (settings.has(role_out_index)) {
    int64_t terms = 1;
    for (size_t d = settings.leading; d < batch.size(); d++) terms *= batch[d];
    if (terms != matrices[role_order]->rows()) {
      refuse(op,
             "This gradient was compiled for indices that broadcast in another way. Compile it "
             "without shapeless=True.");
    }
    shape.erase(shape.begin() + settings.leading, shape.end() - 2);
    shape.insert(shape.end() - 2, int(result.stack_size));
  }
  if (settings.vectors) shape.pop_back();
  return shape;
}

bool has_more_batches(const mx::array& array, const mx::array& other, int first_axis) {
  for (int d = first_axis - int(array.ndim()); d < -2; d++) {
    if (array.shape(d) != 1 && (-d > int(other.ndim()) || other.shape(d) == 1)) return true;
  }
  return false;
}

}  // namespace mk::matmul
