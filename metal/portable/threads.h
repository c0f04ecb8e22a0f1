// Where a thread stands, and how threads talk to each other.
#pragma once

#include "metal/portable/language.h"

namespace mk {

MK_CONST int simd_lanes = 32;

// Grids and threadgroups have one dimension. Simdgroup s holds threads 32 s to 32 s + 31.
struct Position {
  uint group;
  uint index;
};

#if defined(__METAL_VERSION__)

// The only barrier that kernels may use, so that none can fence the wrong memory.
MK_INLINE void barrier() {
  threadgroup_barrier(mem_flags::mem_threadgroup);
}

template <typename T>
MK_INLINE T shuffle_xor(T value, int mask) {
  return simd_shuffle_xor(value, ushort(mask));
}

MK_INLINE uint shuffle(uint value, uint lane) {
  return simd_shuffle(value, ushort(lane));
}

// Bit i is lane i's vote.
MK_INLINE uint ballot(bool vote) {
  return uint(static_cast<simd_vote::vote_t>(simd_ballot(vote)));
}

// For a count that several threads add to. A barrier makes the sum visible.
MK_INLINE void add_atomically(threadgroup uint* count, uint amount) {
  atomic_fetch_add_explicit(reinterpret_cast<threadgroup atomic_uint*>(count), amount,
                            memory_order_relaxed);
}

// A barrier that also tells whether any thread's vote is true. It may overwrite memory[0].
MK_INLINE bool any_in_threadgroup(bool vote, threadgroup float* memory, Position position) {
  barrier();
  if (position.index == 0) memory[0] = 0.0f;
  barrier();
  if (vote) memory[0] = 1.0f;
  barrier();
  bool any = memory[0] != 0.0f;
  barrier();
  return any;
}

#else

MK_INLINE void barrier() {
  __syncthreads();
}

template <typename T>
MK_INLINE T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(~0u, value, mask);
}

MK_INLINE uint shuffle(uint value, uint lane) {
  return __shfl_sync(~0u, value, lane);
}

MK_INLINE uint ballot(bool vote) {
  return __ballot_sync(~0u, vote);
}

MK_INLINE void add_atomically(uint* count, uint amount) {
  atomicAdd(count, amount);
}

MK_INLINE bool any_in_threadgroup(bool vote, float*, Position) {
  return __syncthreads_or(vote);
}

MK_INLINE uint popcount(uint bits) {
  return __popc(bits);
}

MK_INLINE uint clz(uint bits) {
  return __clz(bits);
}

MK_INLINE uint ctz(uint bits) {
  return __clz(__brev(bits));
}

#endif

}  // namespace mk
