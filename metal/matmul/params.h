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
  role_out,
  roles
};

// In elements. They are 0 along an axis that is broadcast.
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
