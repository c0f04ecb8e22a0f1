// One thread's share of bringing a step's quantized keys (Number 0) or values (1) into a Tile,
// Width values of each. `load` does that at once. Or `stage` starts to copy the runs, and `deliver`
// decodes them later.
#pragma once

#include "metal/attention/schedule.h"
#include "metal/quantized/staging.h"

namespace mk {
namespace attention {

template <typename C, int Number, typename Tile, int Width>
struct PackedLoader {
  using T = typename C::T;
  using Format = typename Either<Number == 0, typename C::KeyFormat, typename C::ValueFormat>::Type;
  using Run = quantized::Run<Format>;
  MK_CONST uint size = Number == 0 ? C::key_size : C::value_size;
  MK_CONST uint per_line = Width / Run::length, runs = C::step * per_line;
  MK_CONST int count = ceil_div(runs, C::threads);
  using Staging = quantized::Staging<Format, runs, C::stages, 0>;

  // Eight neighbouring threads take four lines of one panel, and so write to different banks.
  MK_CONST uint across = per_line % 2 == 0 ? 2 : 1;

  struct Place {
    uint line, value;
    bool present;
    quantized::Source<Format> source;
  };

  static MK_INLINE Place place(const thread Schedule<C>& schedule, Step step, uint first_value,
                               uint index, uint i) {
    constexpr Role words = Number == 0 ? role_k : role_v;
    constexpr Role scales = Number == 0 ? role_k_scales : role_v_scales;
    constexpr Role biases = Number == 0 ? role_k_biases : role_v_biases;
    constexpr bool is_regular = C::threads % (4 * per_line) == 0;
    const thread Arrays<C>& arrays = schedule.arrays;
    uint number = is_regular ? index : index + i * C::threads;
    uint line = number / (4 * per_line) * 4 + number / across % 4 +
                (is_regular ? i * C::threads / per_line : 0);
    uint value = (number % (4 * per_line) / (4 * across) * across + number % across) * Run::length;
    uint key = schedule.key_of(step.first_column + line), head = schedule.key_head;
    uint word = (first_value + value) * Format::bits / 32,
         group = (first_value + value) / Format::group;
    return {line,
            value,
            key < arrays.header().keys && (Width == size || first_value + value < size),
            {as_base((Number == 0 ? arrays.k : arrays.v) + arrays.at(words, head, 0, word)) +
                 arrays.at(words, 0, key, 0),
             arrays.header().strides[words].column,
             as_base((Number == 0 ? arrays.k_scales : arrays.v_scales) +
                     arrays.at(scales, head, 0, group)) +
                 arrays.at(scales, 0, key, 0),
             as_base((Number == 0 ? arrays.k_biases : arrays.v_biases) +
                     arrays.at(biases, head, 0, group)) +
                 arrays.at(biases, 0, key, 0)}};
  }

  static MK_INLINE bool has_run(uint index, int i) {
    return runs % C::threads == 0 || index + i * C::threads < runs;
  }

  static MK_INLINE void load(const thread Schedule<C>& schedule, Step step, uint first_value,
                             uint index, threadgroup T* to) {
    MK_UNROLL
    for (int i = 0; i < count; i++) {
      if (!has_run(index, i)) break;
      Place at = place(schedule, step, first_value, index, i);
      Run run;
      run.load(at.present, at.source);
      write(run, at, to);
    }
  }

  static MK_INLINE void stage(const thread Schedule<C>& schedule, Step step, uint index, uint slot,
                              threadgroup uint* memory) {
    MK_UNROLL
    for (int i = 0; i < count; i++) {
      if (!has_run(index, i)) break;
      Place at = place(schedule, step, 0, index, i);
      Staging staging = {memory, index + i * C::threads};
      staging.start_copies(at.present, at.source, 0, slot);
    }
  }

  static MK_INLINE void deliver(const thread Schedule<C>& schedule, Step step, uint index,
                                uint slot, threadgroup uint* memory, threadgroup T* to) {
    // All are read first, since no read may pass a write to the same memory.
    Run staged[count];
    MK_UNROLL
    for (int i = 0; i < count; i++) {
      if (!has_run(index, i)) break;
      Staging staging = {memory, index + i * C::threads};
      // An absent run has been staged as zeros.
      staged[i] = staging.read(true, place(schedule, step, 0, index, i).source, 0, slot);
    }
    MK_UNROLL
    for (int i = 0; i < count; i++) {
      if (has_run(index, i)) write(staged[i], place(schedule, step, 0, index, i), to);
    }
  }

  static MK_INLINE void write(Run run, Place at, threadgroup T* to) {
    MK_UNROLL
    for (uint first = 0; first < Run::length; first += 16 / sizeof(T))
      run.write_chunk(first, to + Tile::offset(at.line, at.value + first));
  }
};

}  // namespace attention
}  // namespace mk
