// The arrays of one product in a batch, and what its masks say about an element.
#pragma once

#include "metal/matmul/params.h"
#include "metal/portable/threads.h"
#include "metal/quantized/run.h"

namespace mk {
namespace matmul {

// The arguments of every kernel of the products. Slots of absent arrays hold the first input.
#define MK_PRODUCT_ARGUMENTS                                                                       \
  const device typename C::A *a, const device typename C::B *b,                                    \
      const device typename C::OutMask *out_mask, const device typename C::LhsMask *lhs_mask,      \
      const device typename C::RhsMask *rhs_mask, const device typename C::Threshold *threshold,   \
      const device typename C::Format::Scale *scales,                                              \
      const device typename C::Format::Bias *biases, const device typename C::AIndex *a_index,     \
      const device typename C::BIndex *b_index, const device typename C::Order *order,             \
      device typename C::Out *out, constant matmul::Params<C::batch_rank + C::summed_rank>&params, \
      threadgroup float *memory, Position position

#define MK_OPERANDS                                                  \
  {a,      b,       out_mask, lhs_mask, rhs_mask, threshold, scales, \
   biases, a_index, b_index,  order,    out,      &params}

// Calls multiply_tile<C>(operands, tile, memory, index) for this group's tile. With segments, of
// which the host does not know the count, a group may have none or several.
#define MK_FOR_EACH_TILE(multiply_tile)                       \
  for (uint turn = 0; turn == 0 || C::segmented; turn++) {    \
    Operands<C> operands = MK_OPERANDS;                       \
    int64_t tile = operands.select(position.group, turn);     \
    if (C::segmented && tile < 0) break;                      \
    if (turn > 0) barrier();                                  \
    multiply_tile<C>(operands, tile, memory, position.index); \
  }

// Quotient and remainder, in 32 bits where that is enough.
MK_INLINE int64_t quotient_of(int64_t number, int64_t divisor, thread int64_t& rest) {
  bool narrow = (number | divisor) >> 32 == 0;
  int64_t quotient = narrow ? int64_t(uint(number) / uint(divisor)) : number / divisor;
  rest = number - quotient * divisor;
  return quotient;
}

template <typename C>
struct Operands {
  using Format = typename C::Format;
  // Whether the stored rows of the quantized operand are its rows, and not its columns.
  MK_CONST bool by_rows = C::quantizes_a == C::quantized_along_k;

  const device typename C::A* a;
  const device typename C::B* b;
  const device typename C::OutMask* out_mask;
  const device typename C::LhsMask* lhs_mask;
  const device typename C::RhsMask* rhs_mask;
  const device typename C::Threshold* threshold;
  const device typename Format::Scale* scales;
  const device typename Format::Bias* biases;
  const device typename C::AIndex* a_index;
  const device typename C::BIndex* b_index;
  const device typename C::Order* order;
  device typename C::Out* out;
  constant Params<C::batch_rank + C::summed_rank>* params;
  uint depth;  // of this group's split of k
  uint segment_size, first_term, term_count;
  float fill;

  // Moves to a group's product, and returns the number of its tile there, or -1 if it has none. The
  // innermost batch dimension may be special:
  // - If k is split, it counts the splits, and `out` holds their float32 partial results.
  // - With segments, it counts the rows, of which each segment is one product.
  // - With an output index, it counts the output's matrices.
  MK_INLINE int64_t select(uint group, uint turn) thread {
    constant Header& header = params->header;
    int64_t tile, innermost = 0;
    int64_t batch = quotient_of(header.first_group + group,
                                int64_t(header.row_tiles) * header.column_tiles, tile);
    if constexpr (C::segmented) {
      int64_t segment = batch + turn * params->dims[0].extent;
      if (segment >= int64_t(order[0])) return -1;
      batch = order[1 + segment];
      segment_size = uint(order[2 + segment] - batch);
    }
    advance<0, C::batch_rank>(batch);
    if constexpr (C::split || C::scatters) quotient_of(batch, params->dims[0].extent, innermost);
    uint split = C::split ? uint(innermost) : 0;
    depth = C::split ? min(header.split_depth, header.k - split * header.split_depth) : header.k;
    fill = split == 0 ? header.fill : 0.0f;
    term_count = C::summed_rank == 0 ? 1 : header.terms;
    if constexpr (C::scatters) find_terms(innermost);
    return tile;
  }

  // The products that add to this matrix of the output. If each has a depth of 1, and they follow
  // each other in memory, they are one deep product.
  MK_INLINE void find_terms(int64_t matrix) thread {
    uint first[2] = {0, 0};
    for (uint step = 1u << (31 - clz(term_count | 1)); step > 0; step /= 2) {
      MK_UNROLL
      for (int i = 0; i < 2; i++) {
        uint next = first[i] + step;
        if (next <= term_count && order[at(role_order, next - 1, 0)] < matrix + i) first[i] = next;
      }
    }
    first_term = first[0];
    term_count = first[1] - first[0];
    if (C::joins_terms && term_count > 0 &&
        term_number(term_count - 1) - term_number(0) == term_count - 1) {
      depth = term_count;
      term_count = 1;
    }
  }

  MK_INLINE uint term_number(uint term) const thread {
    if constexpr (C::scatters) term = uint(order[at(role_order, first_term + term, 1)]);
    return term;
  }

  MK_INLINE void select_term(uint term) thread {
    advance<C::batch_rank, C::summed_rank>(term_number(term));
    if constexpr (C::gathers_a) choose(params->header.stacks[0], int64_t(*a_index));
    if constexpr (C::gathers_b) choose(params->header.stacks[1], int64_t(*b_index));
  }

  // An index out of range adds nothing.
  MK_INLINE void choose(constant BatchDim& stack, int64_t index) thread {
    bool exists = uint64_t(index) < uint64_t(stack.extent);
    move(stack, exists ? index : 0);
    depth = exists ? depth : 0;
  }

  // The run of the quantized operand that starts at a place along one of its stored rows.
  MK_INLINE quantized::Source<Format> run_at(uint stored_row, uint place) const thread {
    constexpr int length = quantized::run_length(Format::bits, Format::group);
    constexpr Role role = C::quantizes_a ? role_a : role_b;
    uint word = place / length * (length * Format::bits / 32), group = place / Format::group;
    const device uint* words;
    if constexpr (C::quantizes_a) {
      words = a;
    } else {
      words = b;
    }
    int64_t step = Format::words_per_load > 1 ? 1
                   : by_rows                  ? column_stride(role)
                                              : row_stride(role);
    return {in_stored_row(words, role, stored_row, word * step), step,
            in_stored_row(scales, role_scales, stored_row, group * group_stride(role_scales)),
            in_stored_row(biases, role_biases, stored_row, group * group_stride(role_biases))};
  }

  MK_INLINE int64_t group_stride(Role role) const thread {
    return C::dense_scales && (role == role_scales || Format::coding == quantized::affine) ? 1
           : by_rows ? column_stride(role)
                     : row_stride(role);
  }

  template <typename T>
  MK_INLINE const device T* in_stored_row(const device T* start, Role role, uint stored_row,
                                          int64_t offset) const thread {
    // Biases that lie as the scales do share their arithmetic.
    if (C::dense_scales && role == role_biases && Format::coding == quantized::affine)
      role = role_scales;
    start += stored_row * (by_rows ? row_stride(role) : column_stride(role));
    // A GEMV has too many rows to keep three pointers for each.
    return (C::quantizes_b && C::quantized_along_k ? as_base(start) : start) + offset;
  }

  MK_INLINE uint m() const thread {
    return C::segmented && C::gathers_b ? segment_size : params->header.m;
  }
  MK_INLINE uint n() const thread {
    return C::segmented && C::gathers_a ? segment_size : params->header.n;
  }
  MK_INLINE uint k() const thread { return depth; }
  MK_INLINE uint terms() const thread { return term_count; }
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
      move(dim, int64_t(Rank > 1 ? index % Index(dim.extent) : index));
      advance<First + 1, Rank - 1>(index / Index(dim.extent));
    }
  }

  MK_INLINE void move(constant BatchDim& dim, int64_t steps) thread {
    a += steps * dim.strides[role_a];
    b += steps * dim.strides[role_b];
    out_mask += steps * dim.strides[role_out_mask];
    lhs_mask += steps * dim.strides[role_lhs_mask];
    rhs_mask += steps * dim.strides[role_rhs_mask];
    threshold += steps * dim.strides[role_threshold];
    scales += steps * dim.strides[role_scales];
    biases += steps * dim.strides[role_biases];
    a_index += steps * dim.strides[role_a_index];
    b_index += steps * dim.strides[role_b_index];
    order += steps * dim.strides[role_order];
    out += steps * dim.strides[role_out];
  }
};

}  // namespace matmul
}  // namespace mk
