// Brings runs to a thread by way of threadgroup memory, which can hold several steps that are on
// their way. Registers cannot, since a thread would wait for them at each barrier.
#pragma once

#include "metal/portable/tile_layout.h"
#include "metal/quantized/run.h"

namespace mk {
namespace quantized {

// Each step has Runs runs, of which this is one. Codes have a slot for each of Slots steps, and so
// have scales and biases. But if each step is at most 4 bytes further along the same row of scales
// (Step, in values), 16 bytes are copied at once into a ring of 32, since scattered accesses are
// slow.
template <typename F, int Runs, int Slots, int Step>
struct Staging {
  MK_CONST int width = F::words_per_load, word_count = Run<F>::word_count;
  MK_CONST int ring_words = Step > 0 ? 8 : Slots;
  MK_CONST int size = (2 * ring_words + Slots * word_count) * Runs;  // in words

  static_assert(Step * sizeof(typename F::Scale) <= 4, "a ring must hold four steps ahead");

  threadgroup uint* memory;
  uint run;

  MK_INLINE void start_copies(bool present, Source<F> from, uint step, uint slot) const thread {
    MK_UNROLL
    for (int i = 0; i < word_count / width; i++)
      copy_words<width>(Run<F>::pack_at(from, i), present, codes(slot, i));
    copy_to_ring(present, from.scale, Step > 0 ? step : slot, 0);
    if (F::has_bias) copy_to_ring(present, from.bias, Step > 0 ? step : slot, 1);
  }

  // Once the copies are done.
  MK_INLINE Run<F> read(bool present, Source<F> from, uint step, uint slot) const thread {
    Run<F> result;
    MK_UNROLL
    for (int i = 0; i < word_count / width; i++) result.packs[i] = read_pack<width>(codes(slot, i));
    result.stored_scale = read_ring(present, from.scale, Step > 0 ? step : slot, 0);
    result.stored_bias = read_ring(present && F::has_bias, from.bias, Step > 0 ? step : slot, 1);
    return result;
  }

  MK_INLINE threadgroup uint* codes(uint slot, int i) const thread {
    return memory + (2 * ring_words + slot * word_count) * Runs + (i * Runs + run) * width;
  }

  // The halves of every other four rings are exchanged, which spreads them over more banks.
  MK_INLINE threadgroup uint8_t* in_ring(int ring, uint byte) const thread {
    return reinterpret_cast<threadgroup uint8_t*>(memory + ring * ring_words * Runs) +
           (Step > 0 ? byte ^ (run * 32 | (run * 4 & 16)) : (byte / 4 * Runs + run) * 4 + byte % 4);
  }

  // nvfp4's one scale for a whole matrix does not move along a row.
  static constexpr bool moves(int ring) {
    return copies_neighbours && Step > 0 && (ring == 0 || F::coding == affine);
  }

  template <typename T>
  static MK_INLINE uint place(const device T* from, uint step, int ring) {
    return moves(ring) ? place_within<32>(from) : step % 8 * 4 + place_within<4>(from);
  }

  template <typename T>
  MK_INLINE void copy_to_ring(bool present, const device T* from, uint step,
                              int ring) const thread {
    uint byte = place(from, step, ring);
    if (!moves(ring)) {
      copy_around<4>(from, present, reinterpret_cast<threadgroup uint*>(in_ring(ring, byte & 28)));
    } else if (present && (step == 0 || byte % 16 < Step * sizeof(T))) {
      copy_around<16>(from, true, reinterpret_cast<threadgroup uint*>(in_ring(ring, byte & 16)));
    }
  }

  template <typename T>
  MK_INLINE T read_ring(bool present, const device T* from, uint step, int ring) const thread {
    Pack<T, 1> value = zero_pack<1, T>();
    if (present)
      value = read_pack<1>(
          reinterpret_cast<const threadgroup T*>(in_ring(ring, place(from, step, ring))));
    return value.values[0];
  }
};

}  // namespace quantized
}  // namespace mk
