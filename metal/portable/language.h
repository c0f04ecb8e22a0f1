// Lets one source compile as Metal, as CUDA and, for headers shared with the CPU, as C++.
#pragma once

#if defined(__METAL_VERSION__)

#include <metal_stdlib>
using namespace metal;

#define MK_THREAD thread
#define MK_CONST static constant constexpr
#define MK_INLINE inline __attribute__((always_inline))
#define MK_UNROLL _Pragma("clang loop unroll(full)")
#define MK_NO_UNROLL _Pragma("clang loop unroll(disable)")

#elif defined(__CUDACC_RTC__)

#define MK_THREAD
#define MK_CONST static constexpr
#define MK_INLINE inline __attribute__((always_inline))
#define MK_UNROLL _Pragma("unroll")
#define MK_NO_UNROLL _Pragma("unroll 1")

// CUDA infers address spaces.
#define device
#define thread
#define threadgroup
#define constant const

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using ushort = unsigned short;
using uint = unsigned;

template <typename To, typename From>
MK_INLINE To as_type(From from) {
  static_assert(sizeof(To) == sizeof(From), "as_type keeps the size");
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

struct half {
  ushort bits;
  half() = default;
  explicit half(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  explicit operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
};

struct bfloat {
  ushort bits;
  bfloat() = default;
  explicit bfloat(float value) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  explicit operator float() const { return __uint_as_float(uint(bits) << 16); }
};

#else

#include <cstdint>

// `thread` and `constant` stay free for C++, so shared headers spell them this way.
#define MK_THREAD
#define MK_CONST static constexpr
#define MK_INLINE inline __attribute__((always_inline))
#define MK_UNROLL _Pragma("GCC unroll 64")

#endif

namespace mk {

template <bool First, typename A, typename B>
struct Either {
  using Type = A;
};

template <typename A, typename B>
struct Either<false, A, B> {
  using Type = B;
};

constexpr int64_t ceil_div(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

}  // namespace mk
