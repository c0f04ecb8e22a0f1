// The reduction kernel. If rows are split over threadgroups it runs twice: first it saves each
// split's states (C::saves), and then it merges them (C::restores).
#pragma once

#include "reduce/reader.h"
#include "reduce/states.h"

namespace mk {
namespace reduce {

// The values come from the cache this time, or are still in registers if one block held them all.
template <typename C>
MK_INLINE void write_softmax(thread Reader<C>& reader, const thread States<C>& states,
                             device typename C::RealOut* out, typename C::Index first,
                             typename C::Index end) {
  using Rule = Normalizer<C::softmax, float, ScalarMath>;
  constexpr uint block = C::batch * C::lanes;
  Rule rules[C::rows];
  MK_UNROLL
  for (int row = 0; row < C::rows; row++) rules[row] = Rule::of(states.logsumexp(row));
  if (C::peels && first == reader.lane && reader.exists(0) &&
      reader.edge_term() < reader.params->header.length) {
    int64_t at = reader.starts[0].in + int64_t(reader.edge_term());
    out[at] = typename C::RealOut(rules[0].apply(float(reader.in[at]), reader.edge_weight()));
  }
  if (first >= end) return;
  // Backwards, since what was read last is the likeliest to be in the cache.
  auto start = first;
  if (!C::one_block) first += (end - 1 - first) / block * block;
  for (;; first -= block) {
    if (!C::one_block) reader.template load<true>(first, end);
    MK_UNROLL
    for (int i = 0; i < Reader<C>::walks * C::batch; i++) {
      int w = i / C::batch, u = i % C::batch;
      if (first + u * C::lanes >= end || !reader.exists(w)) continue;
      float y[C::chunk];
      MK_UNROLL
      for (int e = 0; e < C::chunk; e++) {
        int row = C::across ? e : w, at = C::across ? u : u * C::chunk + e;
        y[e] =
            rules[row].apply(float(reader.entry(reader.packs, row, at)), reader.weight_of(row, at));
        if (!reader.is_selected(row, at))
          y[e] = C::softmax == log_softmax ? as_type<float>(0xff800000u) : 0.0f;
      }
      device typename C::RealOut* to = out + reader.place(w, first + u * C::lanes).out;
      if constexpr (C::out_packed) {
        store_wide<C::chunk>(y, to);
      } else {
        MK_UNROLL
        for (int e = 0; e < C::chunk; e++)
          to[e * reader.params->dims[C::across ? 0 : C::kept_rank].out_stride] =
              typename C::RealOut(y[e]);
      }
    }
    if (C::one_block || first == start) break;
  }
}

template <typename C>
MK_INLINE void reduce_tile(thread Reader<C>& reader, const device uint8_t* saved,
                           const thread Outputs& outs, threadgroup float* memory,
                           Position position) {
  using Index = typename C::Index;
  constant Header& header = reader.params->header;
  Index group = Index(header.first_group) + position.group;
  Index splits = C::saves || (C::restores && C::softmax != no_softmax) ? Index(header.splits) : 1;
  Index split = group % splits;
  reader.start(group / splits, position.index);
  Index first = split * Index(header.share) + reader.lane;
  Index end = min(reader.steps(), (split + 1) * Index(header.share));
  int64_t plane = header.outputs * header.splits * state_bytes;

  States<C> states;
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

  if constexpr (C::softmax != no_softmax && !C::saves) {
    write_softmax(reader, states,
                  reinterpret_cast<device typename C::RealOut*>(outs.of[op_logsumexp]), first, end);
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
        states.finish(row, outs, reader.out_offset(row), header.ddof);
      }
    }
  }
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
  reader.in = in;
  reader.where = where;
  reader.weight = weight;
  reader.params = &params;
  reduce_tile(reader, static_cast<const device uint8_t*>(saved), outs, memory, position);
}

}  // namespace reduce
}  // namespace mk
