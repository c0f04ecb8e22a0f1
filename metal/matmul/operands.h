// The arrays of one product in a batch, and what its masks say about an element.
#pragma once

#include "metal/matmul/params.h"

namespace mk {
namespace matmul {

// The arguments of every masked kernel. Slots of absent masks hold `a`.
#define MK_MASKED_ARGUMENTS                                                                        \
  const device typename C::T *a, const device typename C::T *b,                                    \
      const device typename C::OutMask *out_mask, const device typename C::LhsMask *lhs_mask,      \
      const device typename C::RhsMask *rhs_mask, const device typename C::Threshold *threshold,   \
      device typename C::Out *out, constant matmul::Params<C::batch_rank + C::summed_rank>&params, \
      threadgroup float *memory, Position position

// Quotient and remainder, in 32 bits where that is enough.
MK_INLINE int64_t quotient_of(int64_t number, int64_t divisor, thread int64_t& rest) {
  bool narrow = (number | divisor) >> 32 == 0;
  int64_t quotient = narrow ? int64_t(uint(number) / uint(divisor)) : number / divisor;
  rest = number - quotient * divisor;
  return quotient;
}

template <typename C>
struct Operands {
  const device typename C::T* a;
  const device typename C::T* b;
  const device typename C::OutMask* out_mask;
  const device typename C::LhsMask* lhs_mask;
  const device typename C::RhsMask* rhs_mask;
  const device typename C::Threshold* threshold;
  device typename C::Out* out;
  constant Params<C::batch_rank + C::summed_rank>* params;
  uint depth;  // of this group's split of k
  float fill;

  // Moves to a group's product, and returns the number of its tile there. If k is split, the
  // innermost batch dimension counts the splits, and `out` holds their float32 partial results.
  MK_INLINE int64_t select(uint group) thread {
    constant Header& header = params->header;
    int64_t tile, split = 0;
    int64_t batch = quotient_of(header.first_group + group,
                                int64_t(header.row_tiles) * header.column_tiles, tile);
    advance<0, C::batch_rank>(batch);
    if constexpr (C::split) quotient_of(batch, params->dims[0].extent, split);
    depth =
        C::split ? min(header.split_depth, header.k - uint(split) * header.split_depth) : header.k;
    fill = split == 0 ? header.fill : 0.0f;
    return tile;
  }

  MK_INLINE void select_term(uint index) thread { advance<C::batch_rank, C::summed_rank>(index); }

  MK_INLINE uint m() const thread { return params->header.m; }
  MK_INLINE uint n() const thread { return params->header.n; }
  MK_INLINE uint k() const thread { return depth; }
  MK_INLINE uint terms() const thread { return C::summed_rank == 0 ? 1 : params->header.terms; }
  MK_INLINE int64_t row_stride(Role role) const thread {
    return typename C::Stride(params->header.strides[role].row);
  }
  MK_INLINE int64_t column_stride(Role role) const thread {
    return typename C::Stride(params->header.strides[role].column);
  }

  // A scale of 0 skips.
  MK_INLINE float out_scale(uint row, uint column) const thread {
    return C::has_out_mask ? float(out_mask[at(role_out_mask, row, column, C::m_shift, C::n_shift)])
                           : 1.0f;
  }
  MK_INLINE float lhs_scale(uint row, uint at_k) const thread {
    return C::has_lhs_mask ? float(lhs_mask[at(role_lhs_mask, row, at_k, C::m_shift, C::k_shift)])
                           : 1.0f;
  }
  MK_INLINE float rhs_scale(uint at_k, uint column) const thread {
    return C::has_rhs_mask
               ? float(rhs_mask[at(role_rhs_mask, at_k, column, C::k_shift, C::n_shift)])
               : 1.0f;
  }

  MK_INLINE int64_t at(Role role, uint row, uint column, int row_shift = 0,
                       int column_shift = 0) const thread {
    return mask_offset(row_stride(role), column_stride(role), row, column, row_shift, column_shift);
  }

  template <int First, int Rank, typename Index>
  MK_INLINE void advance(Index index) thread {
    if constexpr (Rank > 0) {
      constant BatchDim& dim = params->dims[First];
      int64_t coordinate = int64_t(Rank > 1 ? index % Index(dim.extent) : index);
      a += coordinate * dim.strides[role_a];
      b += coordinate * dim.strides[role_b];
      out_mask += coordinate * dim.strides[role_out_mask];
      lhs_mask += coordinate * dim.strides[role_lhs_mask];
      rhs_mask += coordinate * dim.strides[role_rhs_mask];
      threshold += coordinate * dim.strides[role_threshold];
      out += coordinate * dim.strides[role_out];
      advance<First + 1, Rank - 1>(index / Index(dim.extent));
    }
  }
};

}  // namespace matmul
}  // namespace mk
