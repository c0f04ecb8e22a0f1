// Vectors for the *_simd.cpp files, which the build compiles once for each MK_ISA.
//
// Those files keep all their code in that namespace and instantiate nothing from the standard
// library. Otherwise the linker could hand an AVX-512 copy of a function to an older processor.
#pragma once

#include <cstring>
#include <type_traits>

#include "csrc/runtime/element.h"
#include "metal/portable/language.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace mk::MK_ISA {

#if defined(__AVX512F__)
constexpr int vector_bytes = 64, vector_registers = 32;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32, vector_registers = 16;
#elif defined(__aarch64__)
constexpr int vector_bytes = 16, vector_registers = 32;
#else
constexpr int vector_bytes = 16, vector_registers = 16;
#endif

template <typename T, int Bytes>
struct VectorType {
  typedef T type __attribute__((vector_size(Bytes)));
};

template <typename T>
using Vec = typename VectorType<T, vector_bytes>::type;

template <typename T>
constexpr int lanes = vector_bytes / sizeof(T);

struct Half {
  uint16_t bits;
};

struct Bfloat {
  uint16_t bits;
};

using Bits16 = VectorType<uint16_t, vector_bytes / 2>::type;

template <typename T>
MK_INLINE T least(T a, T b) {
  return b < a ? b : a;
}

template <typename To, typename From>
MK_INLINE To load_as(const From* from) {
  To value;
  memcpy(&value, from, sizeof(To));
  return value;
}

template <typename T>
MK_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

MK_INLINE Vec<uint32_t> widen(Bits16 bits) {
#if defined(__AVX512F__)
  return Vec<uint32_t>(_mm512_cvtepu16_epi32(__m256i(bits)));
#elif defined(__AVX2__)
  return Vec<uint32_t>(_mm256_cvtepu16_epi32(__m128i(bits)));
#else
  return __builtin_convertvector(bits, Vec<uint32_t>);
#endif
}

MK_INLINE Vec<float> load(const float* from) {
  return load_as<Vec<float>>(from);
}

MK_INLINE Vec<double> load(const double* from) {
  return load_as<Vec<double>>(from);
}

MK_INLINE Vec<float> load(const Bfloat* from) {
  return Vec<float>(widen(load_as<Bits16>(from)) << 16);
}

MK_INLINE Vec<float> load(const Half* from) {
#if defined(__AVX512F__)
  return _mm512_cvtph_ps(load_as<__m256i>(from));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(load_as<__m128i>(from));
#elif defined(__aarch64__)
  return vcvt_f32_f16(load_as<float16x4_t>(from));
#else
  // Scaling by 2^112 moves the exponent, and normalises subnormals on the way.
  Vec<uint32_t> bits = widen(load_as<Bits16>(from));
  Vec<uint32_t> magnitude = (bits & 0x7fff) << 13;
  auto finite = Vec<uint32_t>(Vec<float>(magnitude) * 0x1p112f);
  return Vec<float>((magnitude >= 0x0f800000 ? magnitude | 0x7f800000 : finite) |
                    (bits >> 15 << 31));
#endif
}

MK_INLINE void store(float* to, Vec<float> value) {
  memcpy(to, &value, sizeof(value));
}

MK_INLINE void store(double* to, Vec<double> value) {
  memcpy(to, &value, sizeof(value));
}

// Rounds to nearest, ties to even. AVX-512 flushes subnormals to zero.
MK_INLINE void store(Bfloat* to, Vec<float> value) {
#if defined(__AVX512F__)
  auto narrow = _mm512_cvtneps_pbh(value);
#else
  auto bits = Vec<uint32_t>(value);
  bits = (value == value ? bits + 0x7fff + (bits >> 16 & 1) : bits | 0x400000) >> 16;
#if defined(__AVX2__)
  auto narrow = _mm_packus_epi32(_mm256_castsi256_si128(__m256i(bits)),
                                 _mm256_extracti128_si256(__m256i(bits), 1));
#else
  auto narrow = __builtin_convertvector(bits, Bits16);
#endif
#endif
  memcpy(to, &narrow, sizeof(narrow));
}

MK_INLINE void store(Half* to, Vec<float> value) {
#if defined(__AVX512F__)
  auto narrow = _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__AVX2__)
  auto narrow = _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__aarch64__)
  auto narrow = vcvt_f16_f32(value);
#else
  Vec<uint32_t> magnitude = Vec<uint32_t>(value) & 0x7fffffff;
  // Adding one half leaves a subnormal result, rounded, in the low bits.
  Vec<uint32_t> subnormal = Vec<uint32_t>(Vec<float>(magnitude) + 0.5f) - 0x3f000000;
  Vec<uint32_t> normal = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
  Vec<uint32_t> bits = magnitude < 0x38800000 ? subnormal : normal;
  bits = magnitude >= 0x47800000 ? splat(0x7c00u) : bits;
  bits = magnitude > 0x7f800000 ? splat(0x7e00u) : bits;
  auto narrow = __builtin_convertvector(bits | (Vec<uint32_t>(value) >> 31 << 15), Bits16);
#endif
  memcpy(to, &narrow, sizeof(narrow));
}

// Copies at most Size bytes in whole Units, with no loop that would become a call.
template <int Size, int Unit, int Piece = Size>
MK_INLINE void copy_few(void* to, const void* from, int bytes) {
  if constexpr (Piece >= Unit) {
    int done = bytes & (Size - 1) & -2 * Piece;
    if (bytes & Piece)
      memcpy(static_cast<char*>(to) + done, static_cast<const char*>(from) + done, Piece);
    copy_few<Size, Unit, Piece / 2>(to, from, bytes);
  }
}

// Loads the first `count` lanes, touching nothing past them. The others are zero. If there are at
// most a few, a narrower access crosses fewer cache lines.
template <int Most = 16, typename Stored>
MK_INLINE auto load_part(const Stored* from, int count) {
#if defined(__AVX512F__)
  __mmask64 mask = _bzhi_u64(~0ull, count * sizeof(Stored));
  constexpr int bytes = Most * sizeof(Stored);
  __m512i raw = bytes <= 16   ? _mm512_zextsi128_si512(_mm_maskz_loadu_epi8(mask, from))
                : bytes <= 32 ? _mm512_zextsi256_si512(_mm256_maskz_loadu_epi8(mask, from))
                              : _mm512_maskz_loadu_epi8(mask, from);
  if constexpr (sizeof(Stored) == 2) {
    __m256i half = _mm512_castsi512_si256(raw);
    return load(reinterpret_cast<Stored*>(&half));
  } else {
    return Vec<Stored>(raw);
  }
#elif defined(__AVX2__)
  const int* words = reinterpret_cast<const int*>(from);
  auto mask = __m256i(Vec<int32_t>{0, 1, 2, 3, 4, 5, 6, 7} < int(count * sizeof(Stored) / 4));
  if constexpr (sizeof(Stored) == 2) {
    auto raw = Bits16(_mm_maskload_epi32(words, _mm256_castsi256_si128(mask)));
    if (count % 2)
      raw |= Bits16(Bits16{1, 2, 3, 4, 5, 6, 7, 8} == uint16_t(count)) & from[count - 1].bits;
    return load(reinterpret_cast<Stored*>(&raw));
  } else {
    return Vec<Stored>(_mm256_maskload_epi32(words, mask));
  }
#else
  Stored padded[lanes<Stored>] = {};
  copy_few<sizeof(Stored) == 2 ? 8 : 16, sizeof(Stored)>(padded, from, count * sizeof(Stored));
  return load(padded);
#endif
}

template <int Most = 16, typename Stored, typename V>
MK_INLINE void store_part(Stored* to, V value, int count) {
#if defined(__AVX512F__)
  __mmask64 mask = _bzhi_u64(~0ull, count * sizeof(Stored));
  constexpr int bytes = Most * sizeof(Stored);
  auto raw = __m512i(value);
  if constexpr (sizeof(Stored) == 2) {
    __m256i half;
    store(reinterpret_cast<Stored*>(&half), value);
    raw = _mm512_castsi256_si512(half);
  }
  if (bytes <= 16) return _mm_mask_storeu_epi8(to, mask, _mm512_castsi512_si128(raw));
  if (bytes <= 32) return _mm256_mask_storeu_epi8(to, mask, _mm512_castsi512_si256(raw));
  _mm512_mask_storeu_epi8(to, mask, raw);
#else
  // AVX2's masked stores are slow on AMD's processors.
  Stored padded[sizeof(V) / sizeof(value[0])];
  store(padded, value);
  copy_few<sizeof(padded), sizeof(Stored)>(to, padded, count * sizeof(Stored));
#endif
}

// a * b + c, fused where the processor can. The build turns the compiler's own fusing off.
template <typename V>
MK_INLINE V multiply_add(V a, V b, V c) {
  [[maybe_unused]] constexpr bool single = std::is_same_v<V, Vec<float>>;
#if defined(__AVX512F__)
  if constexpr (single)
    return _mm512_fmadd_ps(a, b, c);
  else
    return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  if constexpr (single)
    return _mm256_fmadd_ps(a, b, c);
  else
    return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  if constexpr (single)
    return vfmaq_f32(c, a, b);
  else
    return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

#if defined(__AVX512BF16__)
constexpr bool multiplies_pairs = true;
#else
constexpr bool multiplies_pairs = false;
#endif

// sum + a * b. With Values of 2, each lane of a and b is a pair of bfloat16 values.
template <int Values, typename V>
MK_INLINE V multiply_words(V a, V b, V sum) {
#if defined(__AVX512BF16__)
  if constexpr (Values == 2) return _mm512_dpbf16_ps(sum, __m512bh(b), __m512bh(a));
#endif
  return multiply_add(a, b, sum);
}

// Stops the compiler from putting off the arithmetic that gives `value`, and holding its operands.
template <typename V>
MK_INLINE void compute_here(V value) {
#if defined(__x86_64__)
  asm volatile("" : : "v"(value));
#else
  asm volatile("" : : "w"(value));
#endif
}

// Lane i takes lane i ^ Mask.
template <int Mask, typename V, int... Lanes>
MK_INLINE V swap_lanes(V value) {
  if constexpr (sizeof...(Lanes) == sizeof(V) / sizeof(value[0])) {
    return __builtin_shufflevector(value, value, (Lanes ^ Mask)...);
  } else {
    return swap_lanes<Mask, V, Lanes..., int(sizeof...(Lanes))>(value);
  }
}

// Every even lane gets the sum of the even lanes, and every odd lane that of the odd ones.
template <typename V, int Mask = sizeof(V) / sizeof(V{}[0]) / 2>
MK_INLINE V sum_alternate_lanes(V value) {
  if constexpr (Mask == 1) {
    return value;
  } else {
    return sum_alternate_lanes<V, Mask / 2>(value + swap_lanes<Mask>(value));
  }
}

template <typename V>
MK_INLINE auto sum_lanes(V value) {
  value = sum_alternate_lanes(value);
  return value[0] + value[1];
}

// Every lane gets the largest. None may be NaN.
template <typename V, int Mask = sizeof(V) / sizeof(V{}[0]) / 2>
MK_INLINE V largest_lane(V value) {
  if constexpr (Mask == 0) {
    return value;
  } else {
    V other = swap_lanes<Mask>(value);
    return largest_lane<V, Mask / 2>(other > value ? other : value);
  }
}

// Alternates the lanes of the first halves of a and b, or of their second halves.
template <int Half, typename V, int... Lanes>
MK_INLINE V interleave(V a, V b) {
  constexpr int count = sizeof(V) / sizeof(a[0]);
  if constexpr (sizeof...(Lanes) == count) {
    return __builtin_shufflevector(a, b, (Half * count / 2 + Lanes / 2 + Lanes % 2 * count)...);
  } else {
    return interleave<Half, V, Lanes..., int(sizeof...(Lanes))>(a, b);
  }
}

// The even lanes of a and then of b, or their odd lanes.
template <int Parity, typename V, int... Lanes>
MK_INLINE V alternate(V a, V b) {
#if defined(__AVX2__)
  // GCC would use two permutations of single lanes, which are slow on AMD's processors.
  if constexpr (sizeof(V) == 32 && sizeof(a[0]) == 4) {
    __m256 picked = _mm256_shuffle_ps(__m256(a), __m256(b), Parity ? 0xdd : 0x88);
    return V(_mm256_permute4x64_pd(__m256d(picked), 0xd8));
  }
#endif
  if constexpr (sizeof...(Lanes) == sizeof(V) / sizeof(a[0])) {
    return __builtin_shufflevector(a, b, (2 * Lanes + Parity)...);
  } else {
    return alternate<Parity, V, Lanes..., int(sizeof...(Lanes))>(a, b);
  }
}

template <typename V, int... Lanes>
MK_INLINE V lane_numbers() {
  if constexpr (sizeof...(Lanes) == sizeof(V) / sizeof(V{}[0])) {
    return V{Lanes...};
  } else {
    return lane_numbers<V, Lanes..., int(sizeof...(Lanes))>();
  }
}

// Lane i gets the sum of the lanes of vector i.
template <int Mask = 1, typename V, int Count>
MK_INLINE V sum_each(const V (&vectors)[Count]) {
  if constexpr (Count == 1) {
    return vectors[0];
  } else {
    auto is_second = (lane_numbers<decltype(V{} == V{})>() & Mask) != 0;
    V sums[Count / 2];
    MK_UNROLL
    for (int i = 0; i < Count / 2; i++) {
      V a = vectors[2 * i], b = vectors[2 * i + 1];
      sums[i] = (is_second ? b : a) + swap_lanes<Mask>(is_second ? a : b);
    }
    return sum_each<2 * Mask>(sums);
  }
}

// Lane i takes lane sources[i].
MK_INLINE Vec<float> permute(Vec<float> value, Vec<int32_t> sources) {
#if defined(__AVX512F__)
  return _mm512_permutexvar_ps(__m512i(sources), value);
#elif defined(__AVX2__)
  return _mm256_permutevar8x32_ps(value, __m256i(sources));
#else
  return Vec<float>{value[sources[0]], value[sources[1]], value[sources[2]], value[sources[3]]};
#endif
}

// Vector i gets values i, i + Count, i + 2 Count and so on.
template <typename V, int Count>
MK_INLINE void deinterleave(V (&vectors)[Count]) {
  MK_UNROLL
  for (int round = 1; round < Count; round *= 2) {
    V next[Count];
    MK_UNROLL
    for (int i = 0; i < Count / 2; i++) {
      next[i] = alternate<0>(vectors[2 * i], vectors[2 * i + 1]);
      next[i + Count / 2] = alternate<1>(vectors[2 * i], vectors[2 * i + 1]);
    }
    MK_UNROLL
    for (int i = 0; i < Count; i++) vectors[i] = next[i];
  }
}

// Transposes each quarter of a square of 8 x 8. With AVX2, shuffles that cross a vector's halves
// cost more.
template <typename V>
MK_INLINE void transpose_halves(V* square) {
  V twos[8];
  MK_UNROLL
  for (int i = 0; i < 8; i += 2) {
    twos[i] = __builtin_shufflevector(square[i], square[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
    twos[i + 1] = __builtin_shufflevector(square[i], square[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
  }
  MK_UNROLL
  for (int i = 0; i < 8; i += 2) {
    V a = twos[i / 4 * 4 + i / 2 % 2], b = twos[i / 4 * 4 + i / 2 % 2 + 2];
    square[i] = __builtin_shufflevector(a, b, 0, 1, 8, 9, 4, 5, 12, 13);
    square[i + 1] = __builtin_shufflevector(a, b, 2, 3, 10, 11, 6, 7, 14, 15);
  }
}

template <typename V, int Count>
MK_INLINE void transpose(V (&square)[Count]) {
  if constexpr (vector_bytes == 32 && sizeof(V) == 32 && Count == 8) {
    transpose_halves(square);
    MK_UNROLL
    for (int i = 0; i < 4; i++) {
      V a = square[i], b = square[i + 4];
      square[i] = __builtin_shufflevector(a, b, 0, 1, 2, 3, 8, 9, 10, 11);
      square[i + 4] = __builtin_shufflevector(a, b, 4, 5, 6, 7, 12, 13, 14, 15);
    }
    return;
  }
  MK_UNROLL
  for (int round = 1; round < Count; round *= 2) {
    V next[Count];
    MK_UNROLL
    for (int i = 0; i < Count / 2; i++) {
      next[2 * i] = interleave<0>(square[i], square[i + Count / 2]);
      next[2 * i + 1] = interleave<1>(square[i], square[i + Count / 2]);
    }
    MK_UNROLL
    for (int i = 0; i < Count; i++) square[i] = next[i];
  }
}

// Calls body with a null pointer to the stored type, which is one that loads as a Vec<T>.
template <typename T, typename Body>
MK_INLINE void with_float_type(Element element, Body body) {
  if constexpr (std::is_same_v<T, double>) {
    body(static_cast<double*>(nullptr));
  } else if (element == Element::f16) {
    body(static_cast<Half*>(nullptr));
  } else if (element == Element::bf16) {
    body(static_cast<Bfloat*>(nullptr));
  } else {
    body(static_cast<float*>(nullptr));
  }
}

}  // namespace mk::MK_ISA
