// Functions of a float, with the names that shared code calls them by.
#pragma once

#include "metal/portable/language.h"

namespace mk {

// Rough is for results in half precision, which would round off what the exact exp adds.
template <bool Rough>
struct ScalarFunctions {
  template <typename T>
  static MK_INLINE T number(int value) {
    return T(value);
  }
  static MK_INLINE float multiply_add(float a, float b, float c) { return fma(a, b, c); }

  // a * b - c, for a c so near the product that the product's last digits count.
  static MK_INLINE float product_minus(float a, float b, float c) { return fma(a, b, -c); }
  static MK_INLINE float nearest(float x) { return rint(x); }

  // 0 for an integer type.
  template <typename T>
  static constexpr int fraction_bits() {
    return T(0.5f) == T(0) ? 0 : 23;
  }
  static MK_INLINE uint bits(float x) { return as_type<uint>(x); }
  static MK_INLINE float from_bits(uint bits) { return as_type<float>(bits); }
  static MK_INLINE bool in_every_lane(bool condition) { return condition; }

  static MK_INLINE float signed_value(uint bits) { return float(as_type<int>(bits)); }

  template <typename T>
  static MK_INLINE bool is_nonzero(T x) {
    return x != T(0);
  }
  // Apple's GPUs compare subnormal values as zero.
  static MK_INLINE bool is_nonzero(float x) { return as_type<uint>(x) << 1 != 0; }

  // NaN wins.
  template <typename T>
  static MK_INLINE T larger(T a, T b) {
    return (b > a) | (b != b) ? b : a;
  }
  template <typename T>
  static MK_INLINE T smaller(T a, T b) {
    return (b < a) | (b != b) ? b : a;
  }
  template <typename T>
  static MK_INLINE T magnitude(T x) {
    return x < T(0) ? T(0) - x : x;
  }
  template <typename T>
  static MK_INLINE T larger_magnitude(T a, T b) {
    return larger(a, b);
  }
  // The least int64 is its own negative, and still the largest in magnitude.
  static MK_INLINE int64_t magnitude(int64_t x) { return x < 0 ? int64_t(0 - uint64_t(x)) : x; }
  static MK_INLINE int64_t larger_magnitude(int64_t a, int64_t b) {
    return uint64_t(b) > uint64_t(a) ? b : a;
  }

#if defined(__METAL_VERSION__)
  static MK_INLINE float exp(float x) { return Rough ? fast::exp(x) : precise::exp(x); }
  static MK_INLINE float exp2(float x) { return Rough ? fast::exp2(x) : precise::exp2(x); }
  static MK_INLINE float tanh(float x) { return precise::tanh(x); }
  static MK_INLINE float log(float x) { return precise::log(x); }
  static MK_INLINE float sqrt(float x) { return precise::sqrt(x); }
  static MK_INLINE float reciprocal(float x) { return 1.0f / x; }
  static MK_INLINE float over_count(float x, float count) { return x / count; }
#else
  static MK_INLINE float larger(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
  static MK_INLINE float smaller(float a, float b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
  static MK_INLINE float exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
  static MK_INLINE float exp(float x) { return exp2(x * 1.44269504f); }
  static MK_INLINE float tanh(float x) {
    return Rough ? 1.0f - 2.0f * reciprocal(exp2(x * 2.88539008f) + 1.0f) : tanhf(x);
  }
  static MK_INLINE float log(float x) { return logf(x); }
  static MK_INLINE float sqrt(float x) { return sqrtf(x); }
  // For counts, which are never tiny or huge.
  static MK_INLINE float reciprocal(float x) {
    float y;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
  }
  static MK_INLINE float over_count(float x, float count) { return x * reciprocal(count); }
#endif
};

using ScalarMath = ScalarFunctions<false>;
template <typename Result>
using MathFor = ScalarFunctions<sizeof(Result) == 2>;

}  // namespace mk
