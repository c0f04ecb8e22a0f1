// A masked product, out (m x n) = a (m x k) @ b (k x n), as every kernel sees it.
#pragma once

#include "metal/portable/language.h"

namespace mk {
namespace matmul {

// The threshold has b's shape. A mask's rows and columns are blocks.
enum Role {
  role_a,
  role_b,
  role_out_mask,
  role_lhs_mask,
  role_rhs_mask,
  role_threshold,
  // Of a quantized operand. nvfp4 has its scale for the whole matrix in place of biases.
  role_scales,
  role_biases,
  // For each product of the batch, which of an operand's stacked matrices it takes, or which of the
  // output's it adds to. Each is a matrix of one element.
  role_a_index,
  role_b_index,
  role_out_index,
  // With an output index, a row for each product, sorted: that index, and the product's number.
  // With segments, their count and then their bounds.
  role_order,
  role_out,
  roles
};

// In elements, which for a quantized operand are words. They are 0 along an axis that is broadcast.
struct Strides {
  int64_t row;
  int64_t column;
};

struct BatchDim {
  int64_t extent;
  int64_t strides[roles];
};

struct Header {
  Strides strides[roles];
  BatchDim stacks[2];  // the matrices that the indices of a and of b choose from
  int64_t first_group;
  uint32_t m, n, k;
  uint32_t terms;  // products that are summed into each output matrix
  uint32_t row_tiles, column_tiles;
  uint32_t split_depth;  // if k is split over threadgroups
  uint32_t unused;
  float fill;
  float threshold;
};

// The output's batch dimensions and then the summed ones, each innermost first.
template <int Rank>
struct Params {
  Header header;
  BatchDim dims[Rank];
};

template <>
struct Params<0> {
  Header header;
};

struct SegmentParams {
  int64_t rows, stride;
};

struct CopyHeader {
  int64_t chunks, first_group;
};

struct CopyDim {
  int64_t extent, stride;
};

// The dimensions of an operand that is copied first, innermost first.
template <int Rank>
struct CopyParams {
  CopyHeader header;
  CopyDim dims[Rank];
};

// Where the block of an element lies in a mask.
MK_INLINE int64_t mask_offset(int64_t row_stride, int64_t column_stride, uint32_t row,
                              uint32_t column, int row_shift, int column_shift) {
  return int64_t(row >> row_shift) * row_stride + int64_t(column >> column_shift) * column_stride;
}

}  // namespace matmul
}  // namespace mk
