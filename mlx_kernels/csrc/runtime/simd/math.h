// Functions of SIMD vectors, with the names that shared code calls them by.
#pragma once

#include "csrc/runtime/simd/vector.h"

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

  // a * b - c, exactly enough even with no fused instruction: halves of the digits multiply
  // exactly.
  static MK_INLINE Vec<float> product_minus(Vec<float> a, Vec<float> b, Vec<float> c) {
    Vec<float> a_high = from_bits(bits(a) & 0xfffff000), a_low = a - a_high;
    Vec<float> b_high = from_bits(bits(b) & 0xfffff000), b_low = b - b_high;
    return (a * b - c) +
           (a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low);
  }

  // The nearest integer.
  static MK_INLINE Vec<float> nearest(Vec<float> x) {
    Vec<float> rounder = from_bits((bits(x) & 0x80000000) | 0x4b000000);
    return magnitude(x) < 0x1p23f ? x + rounder - rounder : x;
  }

  template <typename V>
  static MK_INLINE V reciprocal(V x) {
    return 1 / x;
  }

  template <typename V>
  static MK_INLINE V over_count(V x, V count) {
    return x / count;
  }

  // 0 for an integer type.
  template <typename V>
  static constexpr int fraction_bits() {
    return std::is_same_v<V, Vec<float>> ? 23 : std::is_same_v<V, Vec<double>> ? 52 : 0;
  }
  static MK_INLINE Vec<uint32_t> bits(Vec<float> x) { return Vec<uint32_t>(x); }
  static MK_INLINE Vec<uint64_t> bits(Vec<double> x) { return Vec<uint64_t>(x); }
  static MK_INLINE Vec<float> from_bits(Vec<uint32_t> bits) { return Vec<float>(bits); }
  static MK_INLINE Vec<double> from_bits(Vec<uint64_t> bits) { return Vec<double>(bits); }

  // Of the result of a comparison.
  template <typename Mask>
  static MK_INLINE bool in_every_lane(Mask condition) {
#if defined(__AVX512F__)
    return _mm512_movepi32_mask(__m512i(condition)) == 0xffff;
#elif defined(__AVX2__)
    return _mm256_movemask_ps(__m256(condition)) == 0xff;
#elif defined(__aarch64__)
    return vminvq_u32(uint32x4_t(condition)) != 0;
#else
    return _mm_movemask_ps(__m128(condition)) == 0xf;
#endif
  }

  static MK_INLINE Vec<double> signed_value(Vec<uint64_t> bits) {
    return __builtin_convertvector(Vec<int64_t>(bits), Vec<double>);
  }
  static MK_INLINE Vec<float> signed_value(Vec<uint32_t> bits) {
    return __builtin_convertvector(Vec<int32_t>(bits), Vec<float>);
  }

  template <typename V>
  static MK_INLINE auto is_nonzero(V x) {
    return x != 0;
  }

  // NaN wins.
  template <typename V>
  static MK_INLINE V larger(V a, V b) {
    return a != a ? a : a > b ? a : b;
  }
  template <typename V>
  static MK_INLINE V smaller(V a, V b) {
    return a != a ? a : a < b ? a : b;
  }
#if defined(__AVX512F__)
  static MK_INLINE Vec<float> larger(Vec<float> a, Vec<float> b) {
    return _mm512_mask_max_ps(a, _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), a, b);
  }
  static MK_INLINE Vec<float> smaller(Vec<float> a, Vec<float> b) {
    return _mm512_mask_min_ps(a, _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), a, b);
  }
#endif

  template <typename V>
  static MK_INLINE V magnitude(V x) {
    return x < 0 ? 0 - x : x;
  }
  static MK_INLINE Vec<int64_t> magnitude(Vec<int64_t> x) {
    return x < 0 ? Vec<int64_t>(0 - Vec<uint64_t>(x)) : x;
  }
  static MK_INLINE Vec<float> magnitude(Vec<float> x) {
    return Vec<float>(Vec<uint32_t>(x) & 0x7fffffff);
  }

  template <typename V>
  static MK_INLINE V larger_magnitude(V a, V b) {
    return larger(a, b);
  }
  static MK_INLINE Vec<int64_t> larger_magnitude(Vec<int64_t> a, Vec<int64_t> b) {
    return Vec<uint64_t>(b) > Vec<uint64_t>(a) ? b : a;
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
  static MK_INLINE Vec<float> sqrt(Vec<float> x) {
#if defined(__AVX512F__)
    return _mm512_sqrt_ps(x);
#elif defined(__AVX2__)
    return _mm256_sqrt_ps(x);
#elif defined(__aarch64__)
    return vsqrtq_f32(x);
#else
    return _mm_sqrt_ps(x);
#endif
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

  // Near 0 it is a Padé approximant, since the difference from 1 would cancel.
  static MK_INLINE Vec<float> tanh(Vec<float> x) {
    Vec<float> xx = x * x, near = x * ((xx + 105) * xx + 945) / ((15 * xx + 420) * xx + 945);
    return xx < 0.5f ? near : 1 - 2 / (exp(x + x) + 1);
  }

  // 2^n e^r with r within half of log 2, by a polynomial that is good to 1e-7. Results under 1e-38
  // are zero.
  static MK_INLINE Vec<float> exp(Vec<float> x) {
    constexpr float rounder = 0x1.8p23f;
    Vec<float> shifted = multiply_add(x, splat(1.44269504f), splat(rounder)), n = shifted - rounder;
    Vec<float> r = multiply_add(n, splat(2.12194440e-4f), multiply_add(n, splat(-0.693359375f), x));
    constexpr float terms[] = {0.0082902296f, 0.0418983915f, 0.166676401f,
                               0.499991461f,  0.999999705f,  1.0f};
    Vec<float> series = splat(terms[0]);
    MK_UNROLL
    for (int i = 1; i < 6; i++) series = multiply_add(series, r, splat(terms[i]));
#if defined(__AVX512F__)
    Vec<float> result =
        _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x, splat(-87.3f), _CMP_NLT_UQ), series, n);
#else
    Vec<float> result = series * Vec<float>((Vec<uint32_t>(shifted) + 127) << 23);
    result = x < -87.3f ? Vec<float>{} : result;
#endif
    return x > 88.3f ? splat(__builtin_inff()) : result;
  }
};

}  // namespace mk::MK_ISA
