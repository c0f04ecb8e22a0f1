#include "csrc/matmul/ops/shapes.h"

#include "csrc/runtime/graph/op.h"

namespace mk::matmul {

namespace {

constexpr const char* mm_names[] = {"a", "b", "mask_out", "mask_lhs", "mask_rhs", "", "an operand"};
constexpr const char* gemv_names[] = {"mat",      "vec",       "mask_out",  "mask_mat",
                                      "mask_vec", "threshold", "an operand"};

}  // namespace

mx::Shape checked_shape(const char* op, const Settings& settings,
                        const std::vector<mx::array>& inputs) {
  const auto& names = settings.vectors ? gemv_names : mm_names;
  std::vector<mx::Shape> shapes;
  for (int role = 0; role < roles; role++) {
    if (!settings.has(Role(role))) continue;
    shapes.push_back(inputs[settings.inputs[role]].shape());
    if (settings.is_vector(role)) shapes.back().push_back(1);
  }
  auto shown = [&](Role role) { return inputs[settings.inputs[role]].shape(); };

  int m = shapes[0].end()[-2], k = shapes[0].back(), n = shapes[1].back();
  if (shapes[1].end()[-2] != k) {
    refuse(op, names[role_a], " has shape ", shown(role_a), " and ", names[role_b], " has shape ",
           shown(role_b), ", but its inner size must be ", k, " too.");
  }
  auto check_grid = [&](Role role, int rows, int columns, int row_block, int column_block) {
    if (!settings.has(role)) return;
    const int* grid = shapes[settings.inputs[role]].end() - 2;
    mx::Shape expected = {int(ceil_div(rows, row_block)), int(ceil_div(columns, column_block))};
    if ((grid[0] == 1 || grid[0] == expected[0]) && (grid[1] == 1 || grid[1] == expected[1]))
      return;
    if (settings.is_vector(role)) expected.pop_back();
    refuse(op, names[role], " has shape ", shown(role), ", but must broadcast to ", expected,
           " after its batch axes.");
  };
  const Blocks& blocks = settings.blocks;
  check_grid(role_out_mask, m, n, blocks.m, blocks.n);
  check_grid(role_lhs_mask, m, k, blocks.m, blocks.k);
  check_grid(role_rhs_mask, k, n, blocks.k, blocks.n);
  check_grid(role_threshold, k, n, 1, 1);

  mx::Shape batch;
  for (int role = 0; role < roles; role++) {
    if (!settings.has(Role(role))) continue;
    const mx::Shape& shape = shapes[settings.inputs[role]];
    if (shape.size() == 2) continue;
    try {
      batch = mx::broadcast_shapes(batch, mx::Shape(shape.begin(), shape.end() - 2));
    } catch (const std::invalid_argument&) {
      refuse(op, names[role], " has shape ", shown(Role(role)),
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
  mx::Shape shape = result_shape(settings, shapes);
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
