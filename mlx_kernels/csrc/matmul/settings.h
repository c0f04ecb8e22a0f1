// What a product is asked to compute, and how its inputs are read as batches of matrices.
#pragma once

#include <array>
#include <optional>

#include "csrc/quantized/format.h"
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
  // With `summed` it is that of the input in role_out, but for its first `mapped` axes.
  std::array<int8_t, roles> inputs;
  bool summed = false;
  int mapped = 0;
  // The axes that vmap has put in front of every input.
  int leading = 0;
  // Whether b, its mask and threshold, and the output and its mask, lack their last axis of size 1.
  bool vectors = false;
  // Whether half precision gives float32, for a result that will be summed further.
  bool unrounded = false;
  // Of b. With `transposed`, b, its mask, its scales and its biases are given as their transposes.
  quantized::Format format;
  bool transposed = false;
  // A hint that equal indices are neighbours. The result is right without that.
  bool sorted = false;
  const char* op = "block_masked_mm";  // opens error messages

  bool has(Role role) const { return inputs[role] >= 0; }
  bool is_vector(int role) const { return vectors && role != role_a && role != role_lhs_mask; }
  // An input's axes after its batch axes.
  int matrix_axes(int role) const { return is_index(role) ? 0 : 2 - is_vector(role); }
  // A stack has the leading axes, and then one axis for the matrices that an index chooses from.
  bool is_stack(int role) const {
    return has(role == role_a     ? role_a_index
               : role == role_out ? role_out_index
                                  : role_b_index) &&
           (role == role_a || role == role_out || is_part_of_b(role));
  }
  // The others' batch axes broadcast from the last one on.
  bool has_only_leading_axes(int role) const { return is_stack(role) || role == role_order; }

  static bool is_index(int role) { return role >= role_a_index && role <= role_out_index; }
  static bool is_part_of_b(int role) {
    return role == role_b || role == role_scales || role == role_biases;
  }
};

// An input with its batch axes and the two of a matrix. A quantized one has its extents in values,
// and its strides in words.
struct Matrix {
  mx::Shape shape;
  mx::Strides strides;
  int64_t stack_size = 1, stack_stride = 0;

  int rows() const { return shape.end()[-2]; }
  int columns() const { return shape.back(); }
  mx::Shape batch() const { return {shape.begin(), shape.end() - 2}; }
};

// By Role.
using Matrices = std::array<std::optional<Matrix>, roles>;

Matrices matrices_of(const Settings& settings, const Views& inputs);
Matrices matrices_of(const Settings& settings, const std::vector<mx::array>& inputs);

// The batch shape of all inputs together.
mx::Shape full_batch(const Matrices& matrices);

// The output, with the rank of the full batch.
Matrix result_matrix(const Settings& settings, const Matrices& matrices);

}  // namespace mk::matmul
