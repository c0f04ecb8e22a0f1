// A reduction's epilogue: a second walk over the row, which writes an output for each value.
#pragma once

#include "metal/reduce/epilogue_rule.h"
#include "metal/reduce/reader.h"
#include "metal/reduce/states.h"

namespace mk {
namespace reduce {

// The values are still in registers if one block held them all, or else in the stash or the cache.
template <typename C, int Kind>
MK_INLINE void write_epilogue(thread Reader<C>& reader, const thread States<C, Kind>& states,
                              device typename C::RealOut* out,
                              threadgroup typename C::RealOut* staged, typename C::Index first,
                              typename C::Index end) {
  using Rule = EpilogueRule<C::epilogue, float, MathFor<typename C::RealOut>>;
  constexpr uint block = C::batch * C::lanes;
  Rule rules[C::rows];
  MK_UNROLL
  for (int row = 0; row < C::rows; row++)
    rules[row] =
        Rule::of(states.logsumexp(row), reader.params->header.ddof, reader.row_weights[row]);
  if (C::peels && first == reader.lane && reader.exists(0) &&
      reader.edge_term() < reader.params->header.length) {
    int64_t at = reader.starts[0].in + int64_t(reader.edge_term());
    out[at] = typename C::RealOut(rules[0].apply(float(reader.in[at]), reader.edge_weight(), 0.0f));
  }
  if (first >= end) return;
  // Backwards, since what was read last is the likeliest to be in the cache.
  auto start = first;
  if (!C::one_block) first += (end - 1 - first) / block * block;
  for (;; first -= block) {
    if (!C::one_block) reader.template load<true>(first, end, true);
    MK_UNROLL
    for (int i = 0; i < Reader<C>::walks * C::batch; i++) {
      int w = i / C::batch, u = i % C::batch;
      if (first + u * C::lanes >= end || !reader.exists(w)) continue;
      float y[C::chunk];
      MK_UNROLL
      for (int e = 0; e < C::chunk; e++) {
        int row = C::across ? e : w, at = C::across ? u : u * C::chunk + e;
        y[e] = rules[row].apply(float(reader.entry(reader.packs, row, at)),
                                reader.weight_of(row, at), reader.second_of(row, at));
        if (!reader.is_selected(row, at))
          y[e] = C::epilogue == log_softmax ? as_type<float>(0xff800000u) : 0.0f;
      }
      device typename C::RealOut* to = out + reader.place(w, first + u * C::lanes).out;
      if constexpr (C::staged) {
        uint row = uint(reader.output(w)) % Reader<C>::tile_outputs;
        write_wide<C::chunk>(y, staged + row * uint(reader.params->header.length) +
                                    uint(first + u * C::lanes) * C::chunk);
      } else if constexpr (C::out_packed) {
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

// Short odd rows would be written in narrow pieces, so the tile collects them in threadgroup
// memory.
template <typename C, typename Out>
MK_INLINE void write_staged(const threadgroup Out* staged, uint count, device Out* out,
                            uint index) {
  constexpr uint chunk = 16 / sizeof(Out);
  barrier();
  for (uint at = index * chunk; at + chunk <= count; at += C::threads * chunk)
    store_pack(read_pack<chunk>(staged + at), out + at);
  if (index < count % chunk) out[count - 1 - index] = staged[count - 1 - index];
}

}  // namespace reduce
}  // namespace mk
