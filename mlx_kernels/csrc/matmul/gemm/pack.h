// Packs lines (rows of a, columns of b) into panels: [words along k][16 lines].
//
// A word is one value in the working type, or two neighbouring bfloat16 values where the
// processor multiplies such pairs.
#pragma once

#include "csrc/quantized/lines.h"
#include "csrc/runtime/simd/runs.h"

namespace mk::MK_ISA {

constexpr int panel_lines = 16;

#if defined(__AVX512BF16__)
template <typename Stored>
constexpr int word_values = std::is_same_v<Stored, Bfloat> ? 2 : 1;
#else
template <typename Stored>
constexpr int word_values = 1;
#endif

// One word from each of `count` lines, at one place along k. `left` values remain along k.
template <typename T, typename Stored>
MK_INLINE Vec<T> words_across(const Stored* from, int count, int64_t k_stride, int64_t left) {
  auto get = [&](const Stored* at) { return load_some<T>(at, 1, count); };
  if constexpr (word_values<Stored> == 1) {
    return get(from);
  } else {
    Vec<uint32_t> low = Vec<uint32_t>(get(from)) >> 16;
    return Vec<T>(left > 1 ? low | Vec<uint32_t>(get(from + k_stride)) : low);
  }
}

// A vector of one line's words, from the `count` values that remain.
template <typename T, typename Stored>
MK_INLINE Vec<T> words_along(const Stored* from, int64_t stride, int64_t count) {
  if constexpr (word_values<Stored> == 1) {
    return load_some<T>(from, stride, least<int64_t>(count, lanes<T>));
  } else {
    if (stride == 1 && count >= 2 * lanes<T>) return load_as<Vec<T>>(from);
    Stored values[2 * lanes<T>] = {};
    for (int i = 0; i < least<int64_t>(count, 2 * lanes<T>); i++) values[i] = from[i * stride];
    return load_as<Vec<T>>(values);
  }
}

// Panels lie `panel_size` words apart. Lines past the last are zero.
template <typename T, typename Stored>
void pack(const Stored* from, int64_t line_stride, int64_t k_stride, int lines, int depth, T* to,
          int64_t panel_size) {
  constexpr int width = lanes<T>, values = word_values<Stored>;
  int words = ceil_div(depth, values), padded = (lines + panel_lines - 1) & -panel_lines;
  auto target = [&](int line, int word) {
    return to + line / panel_lines * panel_size + word * panel_lines + line % panel_lines;
  };
  if (line_stride == 1) {
    for (int word = 0; word < words; word++) {
      const Stored* row = from + word * values * k_stride;
      int line = 0;
      if constexpr (values == 2) {
        for (; line + 2 * width <= lines && 2 * word + 1 < depth; line += 2 * width) {
          __builtin_prefetch(row + 8 * k_stride + line);
          __builtin_prefetch(row + 9 * k_stride + line);
          auto first = load_as<Vec<uint16_t>>(row + line),
               second = load_as<Vec<uint16_t>>(row + k_stride + line);
          store(target(line, word), Vec<T>(interleave<0>(first, second)));
          store(target(line + width, word), Vec<T>(interleave<1>(first, second)));
        }
      }
      for (; line < padded; line += width) {
        // Rows lie too far apart for the processor to foresee them.
        for (int i = 0; i < values; i++)
          __builtin_prefetch(row + (4 * values + i) * k_stride + line);
        int count = line < lines ? least(lines - line, width) : 0;
        store(target(line, word),
              words_across<T>(row + line, count, k_stride, depth - word * values));
      }
    }
    return;
  }
  for (int line = 0; line < padded; line += width) {
    for (int word = 0; word < words; word += width) {
      auto move_square = [&](auto is_whole) __attribute__((always_inline)) {
        Vec<T> square[width];
        const Stored* at = from + line * line_stride + word * values * k_stride;
        MK_UNROLL
        for (int i = 0; i < width; i++, at += line_stride) {
          __builtin_prefetch(at + panel_lines * line_stride, 0, 2);
          square[i] = is_whole           ? words_along<T>(at, 1, width * values)
                      : line + i < lines ? words_along<T>(at, k_stride, depth - word * values)
                                         : Vec<T>{};
        }
        transpose(square);
        T* first = target(line, word);
        MK_UNROLL
        for (int i = 0; i < width; i++) {
          if (is_whole || word + i < words) store(first + i * panel_lines, square[i]);
        }
      };
      k_stride == 1 && line + width <= lines && (word + width) * values <= depth
          ? move_square(std::true_type())
          : move_square(std::false_type());
    }
  }
}

// The same for at most most_decoded lines of a quantized operand. Sixteen of its stored rows at a
// time are decoded, and packed from the cache.
template <int Values>
void pack_quantized(const QuantizedRows& rows, bool along_k, int64_t first_line, int lines,
                    int64_t first_k, int depth, float* to, int64_t panel_size) {
  constexpr int pitch = most_decoded + 32;
  alignas(64) std::conditional_t<Values == 2, Bfloat, float> decoded[panel_lines * pitch];
  for (int done = 0, all = along_k ? lines : depth; done < all; done += panel_lines) {
    int count = least(panel_lines, all - done);
    if (along_k) {
      decode_rows(rows, first_line + done, count, first_k, depth, decoded, pitch);
      pack(decoded, pitch, 1, count, depth, to + done / panel_lines * panel_size, panel_size);
    } else {
      decode_rows(rows, first_k + done, count, first_line, lines, decoded, pitch);
      pack(decoded, 1, pitch, lines, count, to + done / Values * panel_lines, panel_size);
    }
  }
}

}  // namespace mk::MK_ISA
