// The arrays of one item of the batch, and what they say about a query and a key.
#pragma once

#include "metal/attention/params.h"
#include "metal/portable/threads.h"

namespace mk {
namespace attention {

// The arguments of every kernel. Slots of absent arrays hold q.
#define MK_ATTENTION_ARGUMENTS                                                                     \
  const device typename C::T *q, const device typename C::Key *k, const device typename C::Key *v, \
      const device typename C::Mask *mask, const device typename C::BlockMask *block_mask,         \
      const device typename C::Segment *query_segments,                                            \
      const device typename C::Segment *key_segments, const device typename C::Sink *sinks,        \
      const device typename C::Index *indices, const device typename C::T *k_scales,               \
      const device typename C::T *k_biases, const device typename C::T *v_scales,                  \
      const device typename C::T *v_biases, const device typename C::T *cotangent,                 \
      const device typename C::Statistic *lse, const device typename C::Statistic *delta,          \
      const device typename C::Cells *cells, device typename C::Out *out,                          \
      device typename C::SecondOut *second_out, constant attention::Params<C::batch_rank>&params,  \
      threadgroup float *memory, Position position

#define MK_ATTENTION_ARRAYS                                                      \
  {q,     k,       v,        mask,     block_mask, query_segments, key_segments, \
   sinks, indices, k_scales, k_biases, v_scales,   v_biases,       cotangent,    \
   lse,   delta,   cells,    out,      second_out, &params}

MK_INLINE float minus_infinity() {
  return as_type<float>(0xff800000u);
}

template <typename C>
struct Arrays {
  const device typename C::T* q;
  const device typename C::Key *k, *v;
  const device typename C::Mask* mask;
  const device typename C::BlockMask* block_mask;
  const device typename C::Segment *query_segments, *key_segments;
  const device typename C::Sink* sinks;
  const device typename C::Index* indices;
  const device typename C::T *k_scales, *k_biases, *v_scales, *v_biases, *cotangent;
  const device typename C::Statistic *lse, *delta;
  const device typename C::Cells* cells;
  device typename C::Out* out;
  device typename C::SecondOut* second_out;
  constant Params<C::batch_rank>* params;

  template <int First = 0>
  MK_INLINE void select(uint item) thread {
    if constexpr (First < C::batch_rank) {
      constant BatchDim& dim = params->dims[First];
      int64_t steps = First + 1 < C::batch_rank ? item % uint(dim.extent) : item;
      q += steps * dim.strides[role_q];
      k += steps * dim.strides[role_k];
      v += steps * dim.strides[role_v];
      mask += steps * dim.strides[role_mask];
      block_mask += steps * dim.strides[role_block_mask];
      query_segments += steps * dim.strides[role_query_segments];
      key_segments += steps * dim.strides[role_key_segments];
      sinks += steps * dim.strides[role_sinks];
      indices += steps * dim.strides[role_indices];
      k_scales += steps * dim.strides[role_k_scales];
      k_biases += steps * dim.strides[role_k_biases];
      v_scales += steps * dim.strides[role_v_scales];
      v_biases += steps * dim.strides[role_v_biases];
      cotangent += steps * dim.strides[role_cotangent];
      lse += steps * dim.strides[role_lse];
      delta += steps * dim.strides[role_delta];
      cells += steps * dim.strides[role_cells];
      out += steps * dim.strides[role_out];
      second_out += steps * dim.strides[role_second_out];
      select<First + 1>(item / uint(dim.extent));
    }
  }

  MK_INLINE constant Header& header() const thread { return params->header; }
  MK_INLINE Band band() const thread { return {header().band.least, header().band.most}; }

  MK_INLINE int64_t at(Role role, uint head, uint row, uint column) const thread {
    using Stride = typename C::Stride;
    constant Strides& strides = header().strides[role];
    return int64_t(head) * Stride(strides.head) + int64_t(row) * Stride(strides.row) +
           int64_t(column) * Stride(strides.column);
  }

  // A row of the array that starts at `first`. Bytes make that one instruction.
  template <typename T>
  MK_INLINE const device T* row_of(const device T* first, Role role, uint row) const thread {
    using Stride = typename C::Stride;
    Stride bytes = Stride(header().strides[role].row) * Stride(sizeof(T));
    return reinterpret_cast<const device T*>(reinterpret_cast<const device uint8_t*>(first) +
                                             int64_t(row) * bytes);
  }

  // What the mask adds to a score.
  MK_INLINE float bias_of(typename C::Mask entry) const thread {
    if constexpr (!C::additive) return entry != typename C::Mask(0) ? 0.0f : minus_infinity();
    return float(entry) <= header().hidden ? minus_infinity() : float(entry);
  }

  MK_INLINE bool keeps_block(uint head, uint query, uint key) const thread {
    return float(block_mask[at(role_block_mask, head, query >> C::block_shift,
                               key >> C::block_shift)]) != 0.0f;
  }
};

}  // namespace attention
}  // namespace mk
