// The reduction kernel: a tree reduction. Each thread folds blocks of values into a state, and the
// states are merged by shuffles and then through threadgroup memory, in a fixed order.
//
// If rows are split over threadgroups it runs twice. First it saves each split's states (C::saves),
// and then it merges them (C::restores).
#pragma once

#include "metal/reduce/epilogue.h"

namespace mk {
namespace reduce {

// Returns false, having written nothing, if it finds that the values are not moderate.
template <typename C, int Kind>
MK_INLINE bool reduce_tile(thread Reader<C>& reader, const device uint8_t* saved,
                           const thread Outputs& outs, threadgroup float* memory,
                           Position position) {
  using Index = typename C::Index;
  constant Header& header = reader.params->header;
  Index group = Index(header.first_group) + position.group;
  Index splits = C::saves || (C::restores && walks_again(C::epilogue)) ? Index(header.splits) : 1;
  Index split = group % splits;
  reader.start(group / splits, position.index);
  Index first = split * Index(header.share) + reader.lane;
  Index end = min(reader.steps(), (split + 1) * Index(header.share));
  int64_t plane = header.outputs * header.splits * state_bytes;

  States<C, Kind> states;
  states.clear();
  if constexpr (C::restores) {
    MK_UNROLL
    for (int row = 0; row < C::rows; row++) {
      for (int64_t s = reader.lane; s < header.splits && reader.exists(row); s += C::lanes) {
        states.restore(row, saved + (int64_t(reader.output(row)) * header.splits + s) * state_bytes,
                       plane);
      }
    }
  } else {
    Index step = first;
    MK_NO_UNROLL
    for (; !C::one_block && step + (C::batch - 1) * C::lanes < end; step += C::batch * C::lanes) {
      reader.template add_block<false>(states, step, end);
    }
    if (step < end) reader.template add_block<true>(states, step, end);
    if (C::peels && split == 0) reader.add_edges(states);
  }
  states.merge_lanes(memory, position.index);
  if constexpr (Kind == moderate_values) {
    // All threads that meet at a shuffle or a barrier must agree.
    constexpr bool in_one_simdgroup =
        !C::staged && (C::across ? C::lanes == 1 : C::lanes <= simd_lanes);
    bool fails = reader.lane == 0 && !states.in_range();
    if (in_one_simdgroup ? ballot(fails) != 0 : any_in_threadgroup(fails, memory, position))
      return false;
  }

  if constexpr (walks_again(C::epilogue) && !C::saves) {
    auto out = reinterpret_cast<device typename C::RealOut*>(outs.of[op_logsumexp]);
    auto staged = reinterpret_cast<threadgroup typename C::RealOut*>(memory);
    write_epilogue(reader, states, out, staged, first, end);
    if constexpr (C::staged) {
      int64_t row = int64_t(group) * Reader<C>::tile_outputs;
      Index rows = min(Index(header.outputs - row), Index(Reader<C>::tile_outputs));
      write_staged<C>(staged, uint(rows) * uint(header.length), out + row * header.length,
                      position.index);
    }
  } else {
    MK_UNROLL
    for (int row = 0; row < C::rows; row++) {
      if (reader.lane != 0 || !reader.exists(row)) continue;
      if constexpr (C::saves) {
        states.save(row,
                    outs.of[0] + (int64_t(reader.output(row)) * header.splits + int64_t(split)) *
                                     state_bytes,
                    plane);
      } else {
        states.finish(row, outs, reader.origin(row).out, header.ddof);
      }
    }
  }
  return true;
}

// There is an output for each operator. Those that are not wanted repeat one that is.
template <typename C>
MK_INLINE void reduce(const device typename C::In* in, const device typename C::Where* where,
                      const device typename C::Weight* weight, const device void* saved,
                      device void* sum, device void* prod, device void* least, device void* most,
                      device void* absmax, device void* every, device void* some,
                      device void* argmin, device void* argmax, device void* mean,
                      device void* variance, device void* deviation, device void* logsumexp,
                      constant Params<C::kept_rank + C::reduced_rank>& params,
                      threadgroup float* memory, Position position) {
  device void* given[operators] = {sum,    prod,   least, most,     absmax,    every,    some,
                                   argmin, argmax, mean,  variance, deviation, logsumexp};
  Outputs outs;
  MK_UNROLL
  for (int op = 0; op < operators; op++) outs.of[op] = static_cast<device uint8_t*>(given[op]);
  Reader<C> reader;
  using In = typename Reader<C>::In;
  reader.in = reinterpret_cast<const device In*>(in);
  reader.where = where;
  reader.weight = weight;
  reader.params = &params;
  reader.stash =
      reinterpret_cast<threadgroup In*>(memory + C::merge_bytes / 4) + position.index * C::chunk;
  auto states = static_cast<const device uint8_t*>(saved);
  if constexpr (C::spreads && !C::restores) {
    if (reduce_tile<C, moderate_values>(reader, states, outs, memory, position)) return;
  }
  reduce_tile<C, C::complex ? complex_values : real_values>(reader, states, outs, memory, position);
}

}  // namespace reduce
}  // namespace mk
