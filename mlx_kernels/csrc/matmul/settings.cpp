#include "csrc/matmul/settings.h"

#include "mlx/utils.h"

namespace mk::matmul {

namespace {

void make_matrix(const Settings& settings, int role, Matrix& matrix) {
  mx::Shape& shape = matrix.shape;
  mx::Strides& strides = matrix.strides;
  for (int axes = settings.matrix_axes(role); axes < 2; axes++) {
    shape.push_back(1);
    strides.push_back(0);
  }
  if (settings.format && role == role_b)
    shape.back() = int64_t(shape.back()) * 32 / settings.format.bits;
  if (settings.transposed && (Settings::is_part_of_b(role) || role == role_rhs_mask)) {
    std::swap(shape.end()[-2], shape.back());
    std::swap(strides.end()[-2], strides.back());
  }
  if (!settings.is_stack(role)) return;
  matrix.stack_size = shape.end()[-3];
  matrix.stack_stride = stride_from_end(shape, strides, 3);
  shape.erase(shape.end() - 3);
  strides.erase(strides.end() - 3);
}

template <typename Layout>
Matrices matrices_from(const Settings& settings, Layout layout_of) {
  Matrices matrices;
  size_t rank = 0;
  for (int role = 0; role < roles; role++) {
    if (!settings.has(Role(role))) continue;
    make_matrix(settings, role, matrices[role].emplace(layout_of(settings.inputs[role])));
    rank = std::max(rank, matrices[role]->shape.size());
  }
  for (int role = 0; role < roles; role++) {
    std::optional<Matrix>& matrix = matrices[role];
    while (matrix && settings.has_only_leading_axes(role) && matrix->shape.size() < rank) {
      matrix->shape.insert(matrix->shape.end() - 2, 1);
      matrix->strides.insert(matrix->strides.end() - 2, int64_t(0));
    }
  }
  return matrices;
}

}  // namespace

Matrices matrices_of(const Settings& settings, const Views& inputs) {
  return matrices_from(settings, [&](int i) { return Matrix{inputs[i].shape, inputs[i].strides}; });
}

Matrices matrices_of(const Settings& settings, const std::vector<mx::array>& inputs) {
  return matrices_from(settings,
                       [&](int i) { return Matrix{inputs[i].shape(), inputs[i].strides()}; });
}

mx::Shape full_batch(const Matrices& matrices) {
  mx::Shape batch;
  for (const auto& matrix : matrices) {
    if (matrix && matrix->shape.size() > 2) batch = mx::broadcast_shapes(batch, matrix->batch());
  }
  return batch;
}

Matrix result_matrix(const Settings& settings, const Matrices& matrices) {
  Matrix result{full_batch(matrices)};
  mx::Shape& shape = result.shape;
  if (settings.summed) {
    const Matrix& like = *matrices[role_out];
    for (int d = settings.mapped, rank = shape.size(); d < rank; d++) {
      int at = int(like.shape.size()) - 2 - (rank - d);
      shape[d] = at < 0 ? 1 : like.shape[at];
    }
    result.stack_size = like.stack_size;
  }
  shape.push_back(matrices[role_a]->rows());
  shape.push_back(matrices[role_b]->columns());
  result.strides = row_major_strides(shape);
  result.stack_stride = int64_t(result.rows()) * result.columns();
  for (size_t d = 0; d + 2 < shape.size(); d++) result.strides[d] *= result.stack_size;
  return result;
}

}  // namespace mk::matmul
