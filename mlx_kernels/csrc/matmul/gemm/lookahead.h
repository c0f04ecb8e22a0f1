// Prefetches the blocks of b that will be packed next, a little at a time between products. Packing
// would otherwise wait for memory, with the multipliers idle.
#pragma once

#include "csrc/runtime/simd/vector.h"

namespace mk::MK_ISA {

class Lookahead {
 public:
  // Lines of neighbouring bytes.
  struct Block {
    const char* start;
    int64_t stride;
    int lines, bytes;
  };

  void clear() { count_ = done_ = 0; }
  void add(Block block) {
    if (count_ < capacity) blocks_[count_++] = block;
  }

  MK_INLINE void fetch(int bytes) {
    while (done_ < count_ && bytes > 0) {
      Block& block = blocks_[done_];
      for (int i = 0; i < block.bytes + 63; i += 64) __builtin_prefetch(block.start + i, 0, 2);
      block.start += block.stride, bytes -= block.bytes;
      done_ += --block.lines == 0;
    }
  }

 private:
  static constexpr int capacity = 512;

  Block blocks_[capacity];
  int count_ = 0, done_ = 0;
};

}  // namespace mk::MK_ISA
