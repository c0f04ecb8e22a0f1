// The keys or the values of one cell, on the CPU. They may be listed, packed, or both.
#pragma once

#include "csrc/attention/cpu_arrays.h"
#include "csrc/quantized/short_rows.h"

namespace mk::MK_ISA {

struct CachedCell {
  const CpuAttention& job;
  const AttentionArrays& arrays;
  int64_t head, query, first;
  int count;

  int size(Role role) const { return role == role_k ? job.key_size : job.value_size; }

  // A key that is none gives zeros.
  void read(Role role, float* to, int pitch) const {
    if (job.key_format) {
      decode(role, to, pitch);
    } else if (!job.data[role_indices]) {
      arrays.read_rows(role, head, first, count, size(role), to, pitch);
    } else {
      with_float_type<float>(job.elements[role], [&]<typename Stored>(Stored*) {
        gather<Stored>(role, size(role), to, pitch);
      });
      for (int row = 0; size(role) % 16 && row < count; row++)
        memset(to + row * pitch + size(role), 0, 8 * sizeof(float));
    }
  }

  template <typename Out>
  void decode(Role role, Out* to, int to_pitch) const {
    struct {
      uint32_t words[tile_rows * largest_head / 4 + 4];
      float scales[tile_rows * largest_head / 32], biases[tile_rows * largest_head / 32];
    } copy;
    quantized::Format format = role == role_k ? job.key_format : job.value_format;
    Role scales = role == role_k ? role_k_scales : role_v_scales;
    uint32_t words = size(role) * format.bits / 32, groups = size(role) / format.group;
    auto [_, pitch, stride] = job.header.strides[role];
    // A row's last load reads past its end, by up to four rows of the narrowest kind.
    bool in_place =
        stride == 1 && pitch > 0 && !job.data[role_indices] && first + count + 4 <= job.header.keys;
    if (!in_place) gather<uint32_t>(role, words, copy.words, words);
    with_float_type<float>(job.elements[scales], [&]<typename Stored>(Stored*) {
      gather<Stored>(scales, groups, copy.scales, groups);
      gather<Stored>(Role(scales + 1), groups, copy.biases, groups);
    });
    const void* codes = in_place ? arrays.at<uint32_t>(role, head, first, 0) : copy.words;
    ShortRows{static_cast<const char*>(codes),
              4 * (in_place ? pitch : words),
              copy.scales,
              copy.biases,
              count,
              int(groups),
              format.bits,
              format.group}
        .decode(to, to_pitch);
  }

  template <typename Stored, typename T>
  void gather(Role role, int length, T* to, int pitch) const {
    constexpr int line = 64 / sizeof(Stored), keys_ahead = 16;
    auto [_, row_stride, stride] = job.header.strides[role];
    if (length == 1) stride = row_stride;
    const Stored* start = arrays.at<Stored>(role, head, 0, 0);
    if (!job.data[role_indices] && row_stride == length * stride && pitch == length) {
      const Stored* from = start + first * row_stride;
      for (int i = 0; i < count * length; i += line)
        __builtin_prefetch(from + count * length + i, 0, 2);
      return read_run(from, stride, count * length, to);
    }
    for (int64_t column = first; column < first + count; column++, to += pitch) {
      int64_t key = arrays.key_of(query, column);
      int64_t later =
          arrays.key_of(query, least<int64_t>(column + keys_ahead, job.header.columns - 1));
      for (int i = 0; i < length; i += line)
        __builtin_prefetch(start + later * row_stride + i, 0, 2);
      key < 0 ? void(memset(to, 0, length * sizeof(T)))
              : read_run(start + key * row_stride, stride, length, to);
    }
  }
};

}  // namespace mk::MK_ISA
