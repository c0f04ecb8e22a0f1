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

  quantized::Format format(Role role) const {
    return role == role_k ? job.key_format : job.value_format;
  }

  struct Words {
    const uint32_t* start;
    int64_t pitch;
  };
  using CopiedWords = uint32_t[tile_rows * largest_head / 4 + 4];

  // Where they lie, if that can be. `span` rows can be read, and 16 bytes past them.
  Words words(Role role, int span, CopiedWords& copy) const {
    int length = size(role) * format(role).bits / 32;
    auto [_, pitch, stride] = job.header.strides[role];
    if (stride == 1 && pitch > 0 && !job.data[role_indices] && first + span + 4 <= job.header.keys)
      return {arrays.at<uint32_t>(role, head, first, 0), pitch};
    gather<uint32_t>(role, length, copy, length);
    return {copy, length};
  }

  // By key and then by group, with room to read past the end.
  using Factors = float[(tile_rows + 2) * largest_head / 32];

  int groups(Role role) const { return size(role) / format(role).group; }

  void read_factors(Role role, Factors& scales, Factors& biases) const {
    Role of_scales = role == role_k ? role_k_scales : role_v_scales;
    with_float_type<float>(job.elements[of_scales], [&]<typename Stored>(Stored*) {
      gather<Stored>(of_scales, groups(role), scales, groups(role));
      gather<Stored>(Role(of_scales + 1), groups(role), biases, groups(role));
    });
  }

  template <typename Out>
  void decode(Role role, Out* to, int to_pitch) const {
    CopiedWords copy;
    Factors scales, biases;
    auto [start, pitch] = words(role, count, copy);
    read_factors(role, scales, biases);
    ShortRows{reinterpret_cast<const char*>(start),
              4 * pitch,
              scales,
              biases,
              count,
              groups(role),
              format(role).bits,
              format(role).group}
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
