// One thread's share of bringing a step's quantized keys (Number 0) or values (1) into a Tile,
// Width values of each. `load` does that at once. Or `stage` starts to copy the runs, and `deliver`
// decodes them later.
#pragma once

#include "metal/attention/packed_array.h"
#include "metal/quantized/staging.h"

namespace mk {
namespace attention {

template <typename C, int Number, typename Tile, int Width>
struct PackedLoader {
  using T = typename C::T;
  using Array = PackedArray<C, Number>;
  using Format = typename Array::Format;
  using Run = quantized::Run<Format>;
  MK_CONST uint size = Array::size;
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

  // Then a thread's runs are all at one place in their lines.
  MK_CONST bool is_regular = C::threads % (4 * per_line) == 0;

  uint index, first_value;
  Array array;

  MK_INLINE void start(const thread Schedule<C>& schedule, uint thread_index, uint value) thread {
    index = thread_index, first_value = value;
    array.start(schedule, first_value + value_of(index));
  }

  static MK_INLINE uint value_of(uint number) {
    return (number % (4 * per_line) / (4 * across) * across + number % across) * Run::length;
  }

  MK_INLINE Place place(const thread Schedule<C>& schedule, Step step, uint i) const thread {
    const thread Arrays<C>& arrays = schedule.arrays;
    uint number = is_regular ? index : index + i * C::threads, value = value_of(number);
    uint line = number / (4 * per_line) * 4 + number / across % 4 +
                (is_regular ? i * C::threads / per_line : 0);
    uint key = schedule.key_of(step.first_column + line);
    Array own = array;
    if (!is_regular) own.start(schedule, first_value + value);
    return {line, value,
            key < arrays.header().keys && (Width == size || first_value + value < size),
            own.of_key(schedule, key)};
  }

  MK_INLINE bool has_run(int i) const thread {
    return runs % C::threads == 0 || index + i * C::threads < runs;
  }

  MK_INLINE void load(const thread Schedule<C>& schedule, Step step,
                      threadgroup T* to) const thread {
    MK_UNROLL
    for (int i = 0; i < count; i++) {
      if (!has_run(i)) break;
      Place at = place(schedule, step, i);
      Run run;
      run.load(at.present, at.source);
      write(run, at, to);
    }
  }

  MK_INLINE void stage(const thread Schedule<C>& schedule, Step step, uint slot,
                       threadgroup uint* memory) const thread {
    MK_UNROLL
    for (int i = 0; i < count; i++) {
      if (!has_run(i)) break;
      Place at = place(schedule, step, i);
      Staging staging = {memory, index + i * C::threads};
      staging.start_copies(at.present, at.source, 0, slot);
    }
  }

  MK_INLINE void deliver(const thread Schedule<C>& schedule, Step step, uint slot,
                         threadgroup uint* memory, threadgroup T* to) const thread {
    // All are read first, since no read may pass a write to the same memory.
    Run staged[count];
    MK_UNROLL
    for (int i = 0; i < count; i++) {
      if (!has_run(i)) break;
      Staging staging = {memory, index + i * C::threads};
      // An absent run has been staged as zeros.
      staged[i] = staging.read(true, place(schedule, step, i).source, 0, slot);
    }
    MK_UNROLL
    for (int i = 0; i < count; i++) {
      if (has_run(i)) write(staged[i], place(schedule, step, i), to);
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
