// A masked product with its layouts, for the GEMM and GEMV kernels on the GPU and the CPU alike.
#pragma once

#include <array>

#include "csrc/runtime/view.h"
#include "metal/matmul/params.h"

namespace mk::matmul {

struct Blocks {
  int m, n, k;
};

struct Settings {
  Blocks blocks;
  double fill = 0;
  // Entries of b up to this size count as zero. If it is negative, an array or nothing says.
  double threshold = -1;
  // Where each array is among the inputs, or -1. The output's batch shape is that of all inputs.
  // With `summed` it is that of the input in role_out, but for `mapped` axes from vmap.
  std::array<int8_t, roles> inputs;
  bool summed = false;
  int mapped = 0;
  // Whether b, its mask and threshold, and the output and its mask, lack their last axis of size 1.
  bool vectors = false;
  // Whether half precision gives float32, for a result that will be summed further.
  bool unrounded = false;
  const char* op = "block_masked_mm";  // opens error messages

  bool has(Role role) const { return inputs[role] >= 0; }
  bool is_vector(int role) const { return vectors && role != role_a && role != role_lhs_mask; }
};

struct Operand {
  int input = -1;
  Element element;
  int misalignment;
  Strides strides;
  int scratch = -1;  // if a GPU plan has it there instead
};

using BatchDims = mx::SmallVector<BatchDim, 4>;

struct Problem {
  int64_t m, n, k;
  // 0 along an axis on which no mask changes.
  Blocks blocks;
  std::array<Operand, roles> operands;
  BatchDims batch, summed;  // innermost first
  double fill, threshold;
  Element result;
  int64_t split_depth = 0;  // if not 0, the innermost batch dimension splits k

  bool has(Role role) const { return operands[role].input >= 0; }
  bool has_threshold() const { return threshold >= 0 || has(role_threshold); }
  const Strides& strides(Role role) const { return operands[role].strides; }
  Element element() const { return operands[role_a].element; }
  int64_t batch_count() const;
  int64_t terms() const;
  Header header() const;
  // The same memory, as out^T = b^T @ a^T.
  Problem transposed() const;
  // The most neighbours along an operand's rows, or its columns, that load as one aligned vector.
  int vector_width(Role role, bool along_rows) const;
};

// The shift that turns an element's index into its block's.
int block_shift(int block);

// The output's shape as a matrix, from the inputs' shapes as matrices.
mx::Shape result_shape(const Settings& settings, const std::vector<mx::Shape>& shapes);

// Folds batch dimensions into m, n and k where strides allow, so that operands are shared.
Problem make_problem(const Settings& settings, Views inputs);

// Whether the tiled kernels can take it and have enough rows and columns to pay.
bool suits_gemm(const Problem& problem, int most_vectors);

}  // namespace mk::matmul
