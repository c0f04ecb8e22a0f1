// A masked product with its layouts, for the GEMM and GEMV kernels on the GPU and the CPU alike.
#pragma once

#include "csrc/matmul/settings.h"

namespace mk::matmul {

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

  // Which operand is quantized, and whether the codes of one word follow each other along k.
  quantized::Format format;
  Role quantized_role = role_b;
  bool quantized_along_k = false;
  std::array<BatchDim, 2> stacks = {};
  bool sorted = false;
  bool is_transposed = false;  // from the problem that was asked for
  // Whether the innermost batch dimension goes over segments, and has the strides of a row.
  bool segmented = false;

  bool is_quantized(Role role) const { return format && role == quantized_role; }
  // Whether the scales of a stored row are neighbours, and any biases lie as the scales do.
  bool has_dense_scales() const;
  bool gathers() const { return has(role_a_index) || has(role_b_index); }
  // Then the innermost batch dimension goes over the output's stack.
  bool scatters() const { return has(role_out_index); }
  // Whether neighbouring terms are one product, with a step along k from each to the next.
  bool joins_terms() const { return scatters() && k == 1 && summed.size() == 1 && !gathers(); }
  // Whether products with the same matrix b can be one, with a row for each.
  bool joins_rows() const;
  bool has(Role role) const { return operands[role].input >= 0; }
  bool has_threshold() const { return threshold >= 0 || has(role_threshold); }
  const Strides& strides(Role role) const { return operands[role].strides; }
  Element element() const { return operands[is_quantized(role_a) ? role_b : role_a].element; }
  int64_t batch_count() const;
  int64_t terms() const;
  Header header() const;
  // The same memory, as out^T = b^T @ a^T.
  Problem transposed() const;
  // The most neighbours along an operand's rows, or its columns, that load as one aligned vector.
  int vector_width(Role role, bool along_rows) const;
};

// Exchanges what belongs to a with what belongs to b.
template <typename ByRole>
void swap_sides(ByRole& by_role) {
  std::swap(by_role[role_a], by_role[role_b]);
  std::swap(by_role[role_lhs_mask], by_role[role_rhs_mask]);
  std::swap(by_role[role_a_index], by_role[role_b_index]);
}

// The shift that turns an element's index into its block's.
int block_shift(int block);

// Folds batch dimensions into m, n and k where strides allow, so that operands are shared.
Problem make_problem(const Settings& settings, const Views& inputs);

// For a problem that `joins_rows`: each product gets this many, from its own on.
Problem with_joined_rows(Problem problem, int64_t rows);

// The dimension that goes over parts of k, each with a whole output of its own. Their depth is a
// multiple of split_unit, and so of every block and step.
constexpr int split_unit = 128;
BatchDim splits_of_k(const Problem& problem, int64_t depth);

// Whether the tiled kernels can take it and have enough rows and columns to pay.
bool suits_gemm(const Problem& problem, int most_vectors);

}  // namespace mk::matmul
