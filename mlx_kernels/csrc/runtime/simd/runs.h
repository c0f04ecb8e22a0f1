// Converts runs of any real element type, at any stride, to and from a kernel's working type.
#pragma once

#include "csrc/runtime/simd/vector.h"

namespace mk::MK_ISA {

template <typename Stored>
constexpr bool is_half = std::is_same_v<Stored, Half> || std::is_same_v<Stored, Bfloat>;

// Whether `load` gives a Vec<T>.
template <typename T, typename Stored>
constexpr bool loads_as =
    std::is_floating_point_v<T> &&
    (std::is_same_v<Stored, T> || (is_half<Stored> && std::is_same_v<T, float>));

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
  return (stride == 1 || count == 1) && vector_bytes >= 32 ? load_part(from, count)
                                                           : gather_lanes<T>(from, stride, count);
}

// Converts neighbours. One of the two types is the working one.
template <typename From, typename To>
MK_INLINE void convert_run(const From* from, int64_t count, To* to) {
  constexpr int width = sizeof(From) == 8 ? lanes<double> : lanes<float>;
  int64_t i = 0;
  for (; i + width <= count; i += width) store(to + i, load(from + i));
  if (i < count) store_part(to + i, load_part(from + i, count - i), count - i);
}

// Picks values a few apart out of whole vectors. Returns how many: it stops short of the last,
// past which nothing may be loaded.
template <typename Stored>
MK_INLINE int64_t pick_close_values(const Stored* from, int stride, int64_t count, float* to) {
  constexpr int width = lanes<float>;
  const Vec<int32_t> places = lane_numbers<Vec<int32_t>>() * stride;
  int64_t i = 0;
  for (; i + width < count; i += width, from += stride * width) {
    Vec<float> picked = permute(load(from), places);
    __builtin_prefetch(from + 1024, 0, 2);
    for (int v = 1; v < stride; v++) {
      __builtin_prefetch(from + v * width + 1024, 0, 2);
      picked = places >= v * width ? permute(load(from + v * width), places) : picked;
    }
    store(to + i, picked);
  }
  return i;
}

template <typename T, typename Stored>
__attribute__((noinline)) void read_strided(const Stored* from, int64_t stride, int64_t count,
                                            T* to) {
  int64_t i = 0;
  if constexpr (loads_as<T, Stored> && sizeof(T) == 4 && vector_bytes >= 32) {
    if (stride > 1 && stride <= lanes<T> / 2) i = pick_close_values(from, stride, count, to);
  }
  if constexpr (is_half<Stored>) {
    // Many at a time, since a vector load waits long for the narrow stores just before it.
    constexpr int most = 256;
    for (Stored gathered[most]; i < count; i += most) {
      int part = least<int64_t>(most, count - i);
      for (int j = 0; j < part; j++) gathered[j] = from[(i + j) * stride];
      if constexpr (loads_as<T, Stored>) {
        convert_run(gathered, part, to + i);
      } else {
        float widened[most];
        convert_run(gathered, part, widened);
        for (int j = 0; j < part; j++) to[i + j] = widened[j];
      }
    }
  } else {
    for (; i < count; i++) to[i] = T(from[i * stride]);
  }
}

template <typename T, typename Stored>
MK_INLINE void read_run(const Stored* from, int64_t stride, int64_t count, T* to) {
  if constexpr (!is_half<Stored>) {
    if (count == 1) return void(*to = T(*from));
  }
  if constexpr (loads_as<T, Stored>) {
    if (stride == 1 || count == 1) return convert_run(from, count, to);
  } else if constexpr (!is_half<Stored>) {
    for (int64_t i = 0; stride == 1 && i < count; i++) to[i] = T(from[i]);
    if (stride == 1) return;
  }
  read_strided(from, stride, count, to);
}

// The way back. Half precision is rounded from float.
template <typename T, typename Stored>
void write_run(const T* from, int64_t count, Stored* to, int64_t stride) {
  if constexpr (is_half<Stored>) {
    if (stride == 1) return convert_run(from, count, to);
    constexpr int most = 256;
    Stored rounded[most];
    for (int64_t i = 0; i < count; i += most) {
      int part = least<int64_t>(most, count - i);
      convert_run(from + i, part, rounded);
      for (int j = 0; j < part; j++) to[(i + j) * stride] = rounded[j];
    }
  } else {
    for (int64_t i = 0; stride == 1 && i < count; i++) to[i] = from[i];
    for (int64_t i = 0; stride != 1 && i < count; i++) to[i * stride] = from[i];
  }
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
