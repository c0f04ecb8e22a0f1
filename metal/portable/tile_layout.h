// How a matrix tile lies in threadgroup memory, and how it gets there.
#pragma once

#include "metal/portable/wide.h"

namespace mk {

// A tile is cut into panels of Bytes along its contiguous side. Within each row of a panel
// the 16-byte chunks are permuted, so that columns spread over all banks. Hopper reads this form,
// with 128 bytes. Words is for a tile that is read a word at a time, two chunks from each of four
// rows at once.
template <typename T, int Rows, int Columns, bool Words = false, int Bytes = 128>
struct Panels {
  MK_CONST uint chunk = 16 / sizeof(T);
  MK_CONST uint chunks = Bytes / 16;
  MK_CONST uint width = chunks * chunk;
  MK_CONST uint size = Rows * ceil_div(Columns, width) * width;

  static MK_INLINE uint offset(uint row, uint column) {
    uint shift = Words ? (row + row / 4 % 2) % 4 * 2 : row % 8 / (8 / chunks);
    return (column / width * Rows + row) * width + ((column % width) ^ (shift * chunk));
  }
};

// One step of a product's operand: Lines rows of A or columns of B, by Bytes along k.
template <typename T, int Lines, bool AlongK, int Bytes>
struct OperandTile {
  MK_CONST int lines = Lines;
  MK_CONST int depth = Bytes / sizeof(T);
  MK_CONST bool along_k = AlongK;
  using Layout = Panels<T, AlongK ? Lines : depth, AlongK ? depth : Lines,
                        !AlongK && sizeof(T) == 4, AlongK ? Bytes : 128>;

  static MK_INLINE uint offset(uint line, uint k) {
    return AlongK ? Layout::offset(line, k) : Layout::offset(k, line);
  }
};

// copy_chunk copies an aligned chunk, or zeros. It may finish later: after commit_copies,
// wait_for_copies<N> waits for all but the last N batches, and a barrier then shares them.
// copy_words does the same for fewer bytes. Nothing narrower than a word can be copied so, and
// copy_around copies the aligned Bytes around a value, which is then at place_within<Bytes>.
#if defined(__METAL_VERSION__)

// Here copy_around copies the value alone.
MK_CONST bool copies_neighbours = false;

template <typename T>
MK_INLINE void copy_chunk(const device T* from, bool present, threadgroup T* to) {
  constexpr int chunk = 16 / sizeof(T);
  write_pack(present ? load_pack<chunk>(from) : zero_pack<chunk, T>(), to);
}

template <int Words>
MK_INLINE void copy_words(const device uint* from, bool present, threadgroup uint* to) {
  write_pack(load_pack_if<Words>(present, from), to);
}

template <int Bytes, typename T>
MK_INLINE uint place_within(const device T*) {
  return 0;
}

template <int Bytes, typename T>
MK_INLINE void copy_around(const device T* from, bool present, threadgroup uint* to) {
  write_pack(load_pack_if<1>(present, from), reinterpret_cast<threadgroup T*>(to));
}

MK_INLINE void commit_copies() {}

template <int Pending>
MK_INLINE void wait_for_copies() {}

#else

MK_CONST bool copies_neighbours = true;

MK_INLINE uint shared_address(const void* pointer) {
  return uint(__cvta_generic_to_shared(pointer));
}

template <typename T>
MK_INLINE void copy_chunk(const T* from, bool present, T* to) {
  asm volatile(
      "{ .reg .pred absent; setp.eq.u32 absent, %2, 0;"
      "  cp.async.cg.shared.global [%0], [%1], 16, absent; }" ::"r"(shared_address(to)),
      "l"(from), "r"(uint(present)));
}

template <int Words>
MK_INLINE void copy_words(const uint* from, bool present, uint* to) {
  if constexpr (Words == 4) {
    asm volatile(
        "{ .reg .pred absent; setp.eq.u32 absent, %2, 0;"
        "  cp.async.cg.shared.global.L2::128B [%0], [%1], 16, absent; }" ::"r"(shared_address(to)),
        "l"(from), "r"(uint(present)));
  } else {
    asm volatile(
        "{ .reg .pred absent; setp.eq.u32 absent, %2, 0;"
        "  cp.async.ca.shared.global.L2::128B [%0], [%1], %3, absent; }" ::"r"(shared_address(to)),
        "l"(from), "r"(uint(present)), "n"(4 * Words));
  }
}

template <int Bytes, typename T>
MK_INLINE uint place_within(const T* address) {
  return uint(reinterpret_cast<uint64_t>(address)) % Bytes;
}

template <int Bytes, typename T>
MK_INLINE void copy_around(const T* from, bool present, uint* to) {
  uint64_t address = reinterpret_cast<uint64_t>(from) / Bytes * Bytes;
  copy_words<Bytes / 4>(reinterpret_cast<const uint*>(address), present, to);
}

MK_INLINE void commit_copies() {
  asm volatile("cp.async.commit_group;");
}

template <int Pending>
MK_INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

#endif

// The same for a chunk of `count` elements that lie `gap` apart, and then zeros.
template <typename T>
MK_INLINE void copy_elements(const device T* from, int64_t gap, uint count, threadgroup T* to) {
  constexpr uint chunk = 16 / sizeof(T);
#if !defined(__METAL_VERSION__)
  // Nothing narrower can be copied asynchronously.
  if constexpr (sizeof(T) == 4) {
    MK_UNROLL
    for (uint i = 0; i < chunk; i++) {
      asm volatile(
          "{ .reg .pred absent; setp.le.u32 absent, %2, %3;"
          "  cp.async.ca.shared.global [%0], [%1], 4, absent; }" ::"r"(shared_address(to + i)),
          "l"(from + i * gap), "r"(count), "r"(i));
    }
    return;
  }
#endif
  write_pack(gather_pack<chunk>(from, gap, count), to);
}

}  // namespace mk
