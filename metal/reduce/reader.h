// One thread's walk over its outputs' values. C::lanes threads share each output.
//
// A step is one load of C::chunk neighbours. They belong to one output, or, with C::across, one
// each to the thread's C::rows outputs. A block is C::batch steps.
#pragma once

#include "metal/math/complex.h"
#include "metal/portable/held.h"
#include "metal/reduce/params.h"

namespace mk {
namespace reduce {

template <typename C>
struct Reader {
  using Index = typename C::Index;
  using Part = typename C::In;
  using In = typename Either<C::complex, Complex<float>, Part>::Type;
  using Value = typename Held<Part, C::chunk>::Value;
  MK_CONST int step_values = C::across ? 1 : C::chunk;
  MK_CONST int block_values = C::batch * step_values;
  MK_CONST int walks = C::across ? 1 : C::rows;
  MK_CONST int tile_outputs = C::threads / C::lanes * C::rows;

  const device In* in;
  const device typename C::Where* where;
  const device typename C::Weight* weight;
  constant Params<C::kept_rank + C::reduced_rank>* params;
  threadgroup In* stash;  // this thread's first C::stashed blocks, for an epilogue's second walk
  Index first_output, lane;
  Index head;  // with C::peels, the values before the row's first aligned chunk
  Place starts[walks];
  float row_weights[C::rows];
  Held<In, C::chunk> packs[walks][C::batch];
  Held<typename C::Where, C::chunk> selected[walks][C::batch];
  Held<typename C::Weight, C::chunk> weights[walks][C::batch];

  MK_INLINE void start(Index tile, uint index) thread {
    constexpr uint slots = C::threads / C::lanes;
    lane = C::across ? index / slots : index % C::lanes;
    first_output = tile * tile_outputs + (C::across ? index % slots * C::rows : index / C::lanes);
    // Outputs past the end repeat the last, and are not written.
    Index last = Index(params->header.outputs) - (C::across ? C::rows : 1);
    MK_UNROLL
    for (int w = 0; w < walks; w++)
      starts[w] = walk<0, C::kept_rank>(min(output(w), last), Place{0, 0, 0, 0});
    MK_UNROLL
    for (int row = 0; row < C::rows; row++)
      row_weights[row] = weighs_rows(C::epilogue) ? float(weight[origin(row).weight]) : 0.0f;
    head = C::peels ? Index(uint(-(starts[0].in + params->header.misalignment)) % C::chunk) : 0;
  }

  MK_INLINE Index output(int row) const thread {
    return first_output + row * (C::across ? 1 : C::threads / C::lanes);
  }
  MK_INLINE bool exists(int row) const thread {
    return output(row) < Index(params->header.outputs);
  }
  MK_INLINE Index steps() const thread {
    return (Index(params->header.length) - head) / step_values;
  }
  MK_INLINE Place origin(int row) const thread {
    return walk<0, C::across>(Index(row), starts[C::across ? 0 : row]);
  }

  MK_INLINE Place place(int w, Index step) const thread {
    Index term = head + step * step_values;
    Place at = walk<C::kept_rank, C::reduced_rank>(term, starts[w]);
    if (C::reduced_rank == 1 && C::unit_stride) at.in = starts[w].in + int64_t(term);
    return at;
  }

  // With C::snug one block holds the row, and only its last step can be past the end.
  static constexpr bool always_exists(int step) {
    return step == 0 || (C::snug && step + 1 < C::batch);
  }

  // Steps from `end` on repeat the first, and do not count.
  template <bool Ragged>
  MK_INLINE void load(Index first, Index end, bool again = false) thread {
    bool from_stash = again && is_stashed(first);
    MK_UNROLL
    for (int i = 0; i < walks * C::batch; i++) {
      Index step = first + i % C::batch * C::lanes;
      Place at =
          place(i / C::batch, !Ragged || always_exists(i % C::batch) || step < end ? step : first);
      packs[i / C::batch][i % C::batch].hold(
          from_stash ? read_pack<C::chunk>(stash_slot(first, i))
                     : load_stepped<C::chunk, C::aligned ? 1 : -1>(in + at.in, 1));
      constant Dim& inner = params->dims[C::across ? 0 : C::kept_rank];
      if constexpr (C::has_where || has_second(C::epilogue)) {
        selected[i / C::batch][i % C::batch].hold(
            load_stepped<C::chunk, C::where_step>(where + at.where, inner.where_stride));
      }
      if constexpr (weighs_values(C::epilogue)) {
        weights[i / C::batch][i % C::batch].hold(
            load_stepped<C::chunk, C::weight_step>(weight + at.weight, inner.weight_stride));
      }
    }
  }

  MK_INLINE bool is_stashed(Index step) const thread {
    return C::stashed > 0 && step < Index(C::stashed * C::batch * C::lanes);
  }
  MK_INLINE threadgroup In* stash_slot(Index first, int i) const thread {
    return stash + (uint(first) / C::lanes + i) * C::threads * C::chunk;
  }

  // Entry i of a row's block.
  template <typename T>
  static MK_INLINE typename T::Value entry(const thread T (&block)[walks][C::batch], int row,
                                           int i) {
    return C::across ? block[0][i].at(row) : block[row][i / C::chunk].at(i % C::chunk);
  }
  MK_INLINE bool is_selected(int row, int i) const thread {
    if constexpr (C::has_where) return entry(selected, row, i);
    return true;
  }
  MK_INLINE float weight_of(int row, int i) const thread {
    return weighs_values(C::epilogue) ? float(entry(weights, row, i)) : 0.0f;
  }
  MK_INLINE float second_of(int row, int i) const thread {
    if constexpr (has_second(C::epilogue)) return float(entry(selected, row, i));
    return 1.0f;
  }

  template <typename From, typename To>
  static MK_INLINE void take(From x, thread To& value, thread float& beside) {
    if constexpr (C::complex) {
      value = x.re, beside = x.im;
    } else {
      value = x;
    }
  }

  template <bool Ragged, typename S>
  MK_INLINE void add_block(thread S& states, Index first, Index end) thread {
    load<Ragged>(first, end);
    if (is_stashed(first)) {
      MK_UNROLL
      for (int i = 0; i < C::batch; i++) write_pack(packs[0][i].pack(), stash_slot(first, i));
    }
    MK_UNROLL
    for (int row = 0; row < C::rows; row++) {
      Value values[block_values];
      bool kept[block_values];
      uint indices[block_values];
      float beside[block_values];
      MK_UNROLL
      for (int i = 0; i < block_values; i++) {
        Index step = first + i / step_values * C::lanes;
        beside[i] = weight_of(row, i) * second_of(row, i);
        take(entry(packs, row, i), values[i], beside[i]);
        kept[i] = is_selected(row, i) && (!Ragged || always_exists(i / step_values) || step < end);
        indices[i] = uint(head + step * step_values) + i % step_values;
      }
      states.template add<block_values, (Ragged && C::batch > 1) || C::has_where>(row, values, kept,
                                                                                  indices, beside);
    }
  }

  // One of the few values before and after a row's aligned chunks, or the length if none is left.
  MK_INLINE Index edge_term() const thread {
    return min(lane < head ? lane : lane + steps() * C::chunk, Index(params->header.length));
  }

  template <typename S>
  MK_INLINE void add_edges(thread S& states) thread {
    Index term = edge_term();
    if (term >= Index(params->header.length)) return;
    Part edge;
    bool kept = true;
    uint index = uint(term);
    float beside = edge_weight();
    take(in[starts[0].in + int64_t(term)], edge, beside);
    states.template add<1, false>(0, &edge, &kept, &index, &beside);
  }

  MK_INLINE float edge_weight() const thread {
    if (!weighs_values(C::epilogue)) return 0.0f;
    return float(weight[walk<C::kept_rank, 1>(edge_term(), starts[0]).weight]);
  }

  template <int First, int Rank>
  MK_INLINE Place walk(Index index, Place at) const thread {
    MK_UNROLL
    for (int d = First; d < First + Rank; d++) {
      Index extent = Index(params->dims[d].extent);
      int64_t coordinate = int64_t(d + 1 < First + Rank ? index % extent : index);
      index /= extent;
      at.in += coordinate * params->dims[d].stride;
      at.where += coordinate * params->dims[d].where_stride;
      at.weight += coordinate * params->dims[d].weight_stride;
      at.out += coordinate * params->dims[d].out_stride;
    }
    return at;
  }
};

}  // namespace reduce
}  // namespace mk
