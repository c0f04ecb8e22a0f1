// Moves N neighbouring elements in one access, converting to or from float.
// Addresses are multiples of N elements.
#pragma once

#include "metal/portable/language.h"

namespace mk {

template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T values[N];
};

template <int N, typename T>
MK_INLINE Pack<T, N> zero_pack() {
  Pack<T, N> pack = {};
  return pack;
}

// Accesses go through a reference, which lets the simulator check their alignment.
template <int N, typename T>
MK_INLINE Pack<T, N> load_pack(const device T* from) {
  const device Pack<T, N>& pack = *reinterpret_cast<const device Pack<T, N>*>(from);
  return pack;
}

template <int N, typename T>
MK_INLINE void store_pack(Pack<T, N> values, device T* to) {
  device Pack<T, N>& pack = *reinterpret_cast<device Pack<T, N>*>(to);
  pack = values;
}

template <int N, typename T>
MK_INLINE Pack<T, N> read_pack(const threadgroup T* from) {
  const threadgroup Pack<T, N>& pack = *reinterpret_cast<const threadgroup Pack<T, N>*>(from);
  return pack;
}

template <int N, typename T>
MK_INLINE void write_pack(Pack<T, N> values, threadgroup T* to) {
  threadgroup Pack<T, N>& pack = *reinterpret_cast<threadgroup Pack<T, N>*>(to);
  pack = values;
}

template <int N, typename T>
MK_INLINE void to_floats(Pack<T, N> pack, thread float* to) {
  MK_UNROLL
  for (int i = 0; i < N; i++) to[i] = float(pack.values[i]);
}

template <int N, typename T>
struct Rounded {
  static MK_INLINE Pack<T, N> from_floats(const thread float* from) {
    Pack<T, N> pack;
    MK_UNROLL
    for (int i = 0; i < N; i++) pack.values[i] = T(from[i]);
    return pack;
  }
};

#if defined(__METAL_VERSION__)

// Zeros if the address must not be read.
template <int N, typename T>
MK_INLINE Pack<T, N> load_pack_if(bool present, const device T* from) {
  return present ? load_pack<N>(from) : zero_pack<N, T>();
}

// Metal has no such hint.
template <typename T>
MK_INLINE void prefetch(const device T*) {}

template <typename T>
MK_INLINE const device T* as_base(const device T* pointer) {
  return pointer;
}

#else

// For data that is read once. It takes no branch, and no room in the first-level cache.
template <int N, typename T>
MK_INLINE Pack<T, N> load_pack_if(bool present, const T* from) {
  if constexpr (sizeof(T) * N == 16) {
    Pack<uint, 4> words = {};
    uint* w = words.values;
    asm("{ .reg .pred p; setp.ne.u32 p, %5, 0;"
        "  @p ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4]; }"
        : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3])
        : "l"(from), "r"(uint(present)));
    return as_type<Pack<T, N> >(words);
  } else {
    return present ? load_pack<N>(from) : zero_pack<N, T>();
  }
}

// Asks for the 128-byte line to be brought into the second-level cache.
template <typename T>
MK_INLINE void prefetch(const T* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Makes a loop keep this pointer, and add to it in one instruction. The compiler would keep an
// offset, and take four.
template <typename T>
MK_INLINE const T* as_base(const T* pointer) {
  asm("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
  return pointer;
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
struct RoundedInPairs {
  static MK_INLINE Pack<T, N> from_floats(const float* from) {
    if constexpr (N == 1) {
      return {T(*from)};
    } else {
      Pack<uint, N / 2> pairs;
      MK_UNROLL
      for (int i = 0; i < N / 2; i++) pairs.values[i] = pack_pair<T>(from[2 * i], from[2 * i + 1]);
      return as_type<Pack<T, N> >(pairs);
    }
  }
};

template <int N>
struct Rounded<N, bfloat> : RoundedInPairs<N, bfloat> {};

template <int N>
struct Rounded<N, half> : RoundedInPairs<N, half> {};

template <int N>
MK_INLINE void to_floats(Pack<bfloat, N> pack, float* to) {
  if constexpr (N == 1) {
    *to = float(pack.values[0]);
  } else {
    auto pairs = as_type<Pack<uint, N / 2> >(pack);
    MK_UNROLL
    for (int i = 0; i < N / 2; i++) {
      to[2 * i] = __uint_as_float(pairs.values[i] << 16);
      to[2 * i + 1] = __uint_as_float(pairs.values[i] & 0xffff0000u);
    }
  }
}

#endif

template <int N, typename T>
MK_INLINE void load_wide(const device T* from, thread float* to) {
  to_floats(load_pack<N>(from), to);
}

// The first `count` of N elements that lie `gap` apart, and then zeros.
template <int N, typename T>
MK_INLINE Pack<T, N> gather_pack(const device T* from, int64_t gap, uint count) {
  Pack<T, N> pack;
  MK_UNROLL
  for (int i = 0; i < N; i++) pack.values[i] = uint(i) < count ? from[i * gap] : T(0.0f);
  return pack;
}

// Step is the stride between neighbours if that is 0, or 1 and they are aligned. Otherwise it is
// -1.
template <int N, int Step, typename T>
MK_INLINE Pack<T, N> load_stepped(const device T* from, int64_t stride) {
  if constexpr (Step == 1) return load_pack<N>(from);
  Pack<T, N> pack;
  MK_UNROLL
  for (int e = 0; e < N; e++) pack.values[e] = from[Step == 0 ? 0 : e * stride];
  return pack;
}

template <int N, typename T>
MK_INLINE void store_wide(const thread float* from, device T* to) {
  store_pack(Rounded<N, T>::from_floats(from), to);
}

template <int N, typename T>
MK_INLINE void read_wide(const threadgroup T* from, thread float* to) {
  to_floats(read_pack<N>(from), to);
}

template <int N, typename T>
MK_INLINE void write_wide(const thread float* from, threadgroup T* to) {
  write_pack(Rounded<N, T>::from_floats(from), to);
}

}  // namespace mk
