// Functions of SIMD vectors, with the names that shared code calls them by.
#pragma once

#include "runtime/simd.h"

namespace mk::MK_ISA {

struct VectorMath {
  template <typename V>
  static MK_INLINE V number(int value) {
    return splat(std::decay_t<decltype(V{}[0])>(value));
  }

  template <typename V>
  static MK_INLINE V multiply_add(V a, V b, V c) {
    return MK_ISA::multiply_add(a, b, c);
  }

  template <typename V>
  static MK_INLINE V reciprocal(V x) {
    return 1 / x;
  }

  template <typename V, typename Function>
  static MK_INLINE V each(V x, Function function) {
    for (size_t i = 0; i < sizeof(V) / sizeof(x[0]); i++) x[i] = function(x[i]);
    return x;
  }

  template <typename V>
  static MK_INLINE V sqrt(V x) {
    return each(x, [](double lane) { return __builtin_sqrt(lane); });
  }
  static Vec<double> log(Vec<double> x) {
    return each(x, [](double lane) { return __builtin_log(lane); });
  }
  static Vec<double> exp(Vec<double> x) {
    return each(x, [](double lane) { return __builtin_exp(lane); });
  }

  // For sums of exponentials, which are never subnormal. log(m) = 2 atanh((m - 1) / (m + 1)).
  static MK_INLINE Vec<float> log(Vec<float> x) {
    Vec<int32_t> exponent = (Vec<int32_t>(x) - 0x3f3504f3) >> 23;
    auto m = Vec<float>(Vec<int32_t>(x) - (exponent << 23));
    Vec<float> z = (m - 1) / (m + 1), zz = z * z;
    Vec<float> series = ((zz * (2.0f / 9) + 2.0f / 7) * zz + 2.0f / 5) * zz + 2.0f / 3;
    Vec<float> result =
        __builtin_convertvector(exponent, Vec<float>) * 0.69314718f + (series * zz * z + 2 * z);
    return x == 0 ? splat(-__builtin_inff()) : x < __builtin_inff() ? result : x;
  }

  // 2^n e^r with r within half of log 2, by Taylor's series. Results under 1e-38 are zero.
  static MK_INLINE Vec<float> exp(Vec<float> x) {
    constexpr float rounder = 0x1.8p23f;
    Vec<float> shifted = multiply_add(x, splat(1.44269504f), splat(rounder)), n = shifted - rounder;
    Vec<float> r = multiply_add(n, splat(2.12194440e-4f), multiply_add(n, splat(-0.693359375f), x));
    Vec<float> series = splat(1.0f / 720);
    constexpr float terms[] = {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f};
    for (float term : terms) series = multiply_add(series, r, splat(term));
    Vec<float> result = series * Vec<float>((Vec<uint32_t>(shifted) + 127) << 23);
    return x < -87.3f ? Vec<float>{} : x > 88.3f ? splat(__builtin_inff()) : result;
  }
};

}  // namespace mk::MK_ISA
