// Converts runs of any real element type, at any stride, to and from a kernel's working type.
#pragma once

#include "runtime/simd.h"

namespace mk::MK_ISA {

template <typename Stored>
constexpr bool is_half = std::is_same_v<Stored, Half> || std::is_same_v<Stored, Bfloat>;

template <typename T, typename Stored>
__attribute__((noinline)) Vec<T> gather_lanes(const Stored* from, int64_t stride, int count) {
  Stored gathered[lanes<T>] = {};
  for (int i = 0; i < count; i++) gathered[i] = from[i * stride];
  return load(gathered);
}

// The first `count` lanes, from any stride. The others are zero.
template <typename T, typename Stored>
MK_INLINE Vec<T> load_some(const Stored* from, int64_t stride, int count) {
  if (stride == 1 && count == lanes<T>) return load(from);
  return stride == 1 && vector_bytes == 64 ? load_part(from, count)
                                           : gather_lanes<T>(from, stride, count);
}

template <typename T, typename Stored>
MK_INLINE void read_run(const Stored* from, int64_t stride, int64_t count, T* to) {
  if constexpr (std::is_floating_point_v<T> &&
                (std::is_same_v<Stored, T> || (is_half<Stored> && std::is_same_v<T, float>))) {
    if (stride == 1) {
      int64_t i = 0;
      for (; i + lanes<T> <= count; i += lanes<T>) store(to + i, load(from + i));
      if (i < count) store_part(to + i, load_part(from + i, count - i), count - i);
      return;
    }
  }
  if constexpr (is_half<Stored>) {
    for (int64_t i = 0; i < count; i += lanes<float>) {
      int part = least<int64_t>(lanes<float>, count - i);
      Vec<float> values = gather_lanes<float>(from + i * stride, stride, part);
      for (int j = 0; j < part; j++) to[i + j] = values[j];
    }
  } else {
    // The first loop is the second, in a form that the compiler turns into vectors.
    for (int64_t i = 0; stride == 1 && i < count; i++) to[i] = T(from[i]);
    for (int64_t i = 0; stride != 1 && i < count; i++) to[i] = T(from[i * stride]);
  }
}

template <typename T, typename Stored>
MK_INLINE void write_run(const T* from, int64_t count, Stored* to) {
  int64_t i = 0;
  for (; i + lanes<T> <= count; i += lanes<T>) store(to + i, load(from + i));
  if (i < count) store_part(to + i, load_part(from + i, count - i), count - i);
}

// Calls body with `data` as a pointer to its real element type.
template <typename Body>
MK_INLINE void with_real_type(Element element, const void* data, Body body) {
  switch (element) {
    case Element::boolean:
    case Element::u8:
      return body(static_cast<const uint8_t*>(data));
    case Element::u16:
      return body(static_cast<const uint16_t*>(data));
    case Element::u32:
      return body(static_cast<const uint32_t*>(data));
    case Element::u64:
      return body(static_cast<const uint64_t*>(data));
    case Element::i8:
      return body(static_cast<const int8_t*>(data));
    case Element::i16:
      return body(static_cast<const int16_t*>(data));
    case Element::i32:
      return body(static_cast<const int32_t*>(data));
    case Element::i64:
      return body(static_cast<const int64_t*>(data));
    case Element::f16:
      return body(static_cast<const Half*>(data));
    case Element::bf16:
      return body(static_cast<const Bfloat*>(data));
    case Element::f64:
      return body(static_cast<const double*>(data));
    default:
      return body(static_cast<const float*>(data));
  }
}

}  // namespace mk::MK_ISA
