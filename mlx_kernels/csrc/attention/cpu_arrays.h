// The arrays of one item of the batch, and what they say about queries and keys, on the CPU.
#pragma once

#include "csrc/attention/cpu_kernel.h"
#include "csrc/runtime/simd/math.h"
#include "csrc/runtime/simd/runs.h"

namespace mk::MK_ISA {

using namespace attention;

constexpr float minus_infinity = -__builtin_inff();

class AttentionArrays {
 public:
  AttentionArrays(const CpuAttention& job, int64_t item) : job_(job) {
    for (int d = 0; d < job.rank; item /= job.dims[d++].extent) {
      for (int role = 0; role < roles; role++)
        offsets_[role] += item % job.dims[d].extent * job.dims[d].strides[role];
    }
  }

  template <typename Stored>
  Stored* at(Role role, int64_t head, int64_t row, int64_t column) const {
    const attention::Strides& s = job_.header.strides[role];
    return static_cast<Stored*>(const_cast<void*>(job_.data[role])) + offsets_[role] +
           head * s.head + row * s.row + column * s.column;
  }

  void read(Role role, int64_t head, int64_t row, int64_t column, int count, float* to) const {
    with_float_type<float>(job_.elements[role], [&]<typename Stored>(Stored*) {
      read_run(at<Stored>(role, head, row, column), job_.header.strides[role].column, count, to);
    });
  }

  float value(Role role, int64_t head, int64_t row) const {
    float result;
    read(role, head, row, 0, 1, &result);
    return result;
  }

  // Whole rows, `pitch` apart, with zeros up to their padded size.
  void read_rows(Role role, int64_t head, int64_t first, int count, int size, float* to,
                 int pitch) const {
    with_float_type<float>(job_.elements[role], [&]<typename Stored>(Stored*) {
      auto [_, row_stride, stride] = job_.header.strides[role];
      const Stored* from = at<Stored>(role, head, first, 0);
      for (int row = 0; row < count; row++, from += row_stride, to += pitch) {
        for (int i = 0; i < size; i += 64 / sizeof(Stored))
          __builtin_prefetch(from + count * row_stride + i, 0, 2);
        read_run(from, stride, size, to);
        if (size % 16) memset(to + size, 0, 8 * sizeof(float));
      }
    });
  }

  void write_row(Role role, int64_t head, int64_t row, const float* from, int size) const {
    with_float_type<float>(job_.elements[role], [&]<typename Stored>(Stored*) {
      convert_run(from, size, at<Stored>(role, head, row, 0));
    });
  }

  // That of a column of a query's scores, or -1 for none.
  int64_t key_of(int64_t query, int64_t column) const {
    if (!job_.data[role_indices]) return column;
    uint32_t key = *at<int32_t>(role_indices, 0, query, column);
    return key < job_.header.keys ? int64_t(key) : -1;
  }

  // The columns, from the start of a cell on, that the band leaves for these queries.
  void find_keys(int64_t first_query, int64_t last_query, int64_t& first, int64_t& end) const {
    if (job_.data[role_indices]) return first = 0, void(end = job_.header.columns);
    first = first_query + job_.header.band.least;
    first = first < 0 ? 0 : first / job_.cell * job_.cell;
    end = least<int64_t>(last_query + job_.header.band.most + 1, job_.header.keys);
  }

  // The queries lie in one cell, and so do the keys.
  int cell(int64_t head, int first_query, int last_query, int key, int count) const {
    if (job_.data[role_indices]) return cell_mixed;
    int cell = cell_of_band(job_.header.band, first_query, last_query, key, key + count - 1);
    if (!job_.data[role_cells]) return cell;
    return least<int>(cell,
                      *at<uint8_t>(role_cells, head, first_query / job_.cell, key / job_.cell));
  }

  // What the mask adds to a query's scores. It is -inf for a hidden key.
  void read_mask(int64_t head, int query, int key, int count, float* __restrict to) const {
    if (job_.elements[role_mask] == Element::boolean) {
      const uint8_t* from = at<uint8_t>(role_mask, head, query, key);
      int64_t stride = job_.header.strides[role_mask].column;
      for (int i = 0; stride == 1 && i < count; i++) to[i] = from[i] ? 0 : minus_infinity;
      for (int i = 0; stride != 1 && i < count; i++) to[i] = from[i * stride] ? 0 : minus_infinity;
      return;
    }
    read(role_mask, head, query, key, count, to);
    float hidden = job_.header.hidden;
    for (int i = 0; i < count; i++) to[i] = to[i] <= hidden ? minus_infinity : to[i];
  }

  // The same for all restrictions, in a cell that is not empty.
  void read_biases(int64_t head, int query, int column, int count, float* to) const {
    if (!job_.data[role_indices]) return read_range(head, query, column, count, to);
    bool has_arrays = job_.data[role_mask] || job_.data[role_key_segments];
    for (int i = 0; i < count; i++) {
      int key = key_of(query, column + i);
      bool seen =
          key >= 0 && in_band(job_.header.band, query, key) && keeps_block(head, query, key);
      to[i] = seen ? 0 : minus_infinity;
      if (seen && has_arrays) read_range(head, query, key, 1, to + i);
    }
  }

  bool keeps_block(int64_t head, int query, int key) const {
    return !job_.data[role_block_mask] ||
           *at<uint8_t>(role_block_mask, head, query >> job_.block_shift, key >> job_.block_shift);
  }

  // For neighbouring keys in a block that is kept.
  void read_range(int64_t head, int query, int key, int count, float* __restrict to) const {
    if (job_.data[role_mask]) {
      read_mask(head, query, key, count, to);
    } else {
      memset(to, 0, count * sizeof(float));
    }
    Band band = job_.header.band;
    for (int i = 0; i < count; i++) to[i] = in_band(band, query, key + i) ? to[i] : minus_infinity;
    if (!job_.data[role_key_segments]) return;
    int32_t own = *at<int32_t>(role_query_segments, 0, query, 0);
    for (int i = 0; i < count; i++) {
      if (*at<int32_t>(role_key_segments, 0, 0, key + i) != own) to[i] = minus_infinity;
    }
  }

  // What queries are multiplied by, so that their products with keys are the scores or the
  // argument of the cap's tanh.
  float query_factor() const {
    return job_.header.softcap ? job_.header.scale / job_.header.softcap : job_.header.scale;
  }

  // From a row's peak and its sum of weights: writes its lse, and returns what its sums must be
  // multiplied by.
  float finish_row(int64_t head, int64_t query, float peak, float total) const {
    float shrink = 1;
    if (float sink = job_.data[role_sinks] ? value(role_sinks, head, 0) : minus_infinity;
        sink != minus_infinity) {
      float top = sink > peak ? sink : peak;
      shrink = __builtin_expf(peak - top);
      total = total * shrink + __builtin_expf(sink - top);
      peak = top;
    }
    if (job_.data[role_second_out])
      *at<float>(role_second_out, head, query, 0) = peak + __builtin_logf(total);
    return total == 0 ? 0 : shrink / total;
  }

 private:
  const CpuAttention& job_;
  int64_t offsets_[roles] = {};
};

MK_INLINE Vec<float> with_bias(Vec<float> score, Vec<float> bias) {
  return bias == minus_infinity ? bias : score + bias;
}

// Hands out parts of a thread's scratch.
struct ScratchFloats {
  float* next;

  float* take(int rows, int pitch = tile_pitch) { return (next += rows * pitch) - rows * pitch; }
};

}  // namespace mk::MK_ISA
