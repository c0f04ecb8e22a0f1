// Moves N neighbouring elements in one access, converting to or from float.
// Addresses are multiples of N elements.
#pragma once

#include "portable/language.h"

namespace mk {

template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T values[N];
};

template <int N, typename T>
MK_INLINE void load_wide(const device T* from, thread float* to) {
  Pack<T, N> pack = *reinterpret_cast<const device Pack<T, N>*>(from);
  MK_UNROLL
  for (int i = 0; i < N; i++) to[i] = float(pack.values[i]);
}

template <int N, typename T>
MK_INLINE void store_wide(const thread float* from, device T* to) {
  Pack<T, N> pack;
  MK_UNROLL
  for (int i = 0; i < N; i++) pack.values[i] = T(from[i]);
  *reinterpret_cast<device Pack<T, N>*>(to) = pack;
}

template <int N>
MK_INLINE void read_wide(const threadgroup float* from, thread float* to) {
  Pack<float, N> pack = *reinterpret_cast<const threadgroup Pack<float, N>*>(from);
  MK_UNROLL
  for (int i = 0; i < N; i++) to[i] = pack.values[i];
}

template <int N>
MK_INLINE void write_wide(const thread float* from, threadgroup float* to) {
  Pack<float, N> pack;
  MK_UNROLL
  for (int i = 0; i < N; i++) pack.values[i] = from[i];
  *reinterpret_cast<threadgroup Pack<float, N>*>(to) = pack;
}

#if defined(__METAL_VERSION__)

// Metal has no such hint.
template <typename T>
MK_INLINE void prefetch(const device T*) {}

#else

// Asks for the 128-byte line to be brought into the second-level cache.
template <typename T>
MK_INLINE void prefetch(const T* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Half-precision values convert two to an instruction.
template <typename T>
MK_INLINE uint pack_pair(float low, float high);

template <>
MK_INLINE uint pack_pair<bfloat>(float low, float high) {
  uint pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

template <>
MK_INLINE uint pack_pair<half>(float low, float high) {
  uint pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

template <int N, typename T>
MK_INLINE void store_pairs(const float* from, T* to) {
  if constexpr (N == 1) {
    *to = T(*from);
  } else {
    Pack<uint, N / 2> pack;
    MK_UNROLL
    for (int i = 0; i < N / 2; i++) pack.values[i] = pack_pair<T>(from[2 * i], from[2 * i + 1]);
    *reinterpret_cast<Pack<uint, N / 2>*>(to) = pack;
  }
}

template <int N>
MK_INLINE void store_wide(const float* from, bfloat* to) {
  store_pairs<N>(from, to);
}

template <int N>
MK_INLINE void store_wide(const float* from, half* to) {
  store_pairs<N>(from, to);
}

template <int N>
MK_INLINE void load_wide(const bfloat* from, float* to) {
  if constexpr (N == 1) {
    *to = float(*from);
  } else {
    auto pack = *reinterpret_cast<const Pack<uint, N / 2>*>(from);
    MK_UNROLL
    for (int i = 0; i < N / 2; i++) {
      to[2 * i] = __uint_as_float(pack.values[i] << 16);
      to[2 * i + 1] = __uint_as_float(pack.values[i] & 0xffff0000u);
    }
  }
}

#endif

}  // namespace mk
