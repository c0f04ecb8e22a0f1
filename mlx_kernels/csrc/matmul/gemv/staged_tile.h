// Pieces of four lines of a matrix in a buffer, with their mask applied. With tiny blocks, that
// costs less than finding the kept runs, which would skip no memory.
#pragma once

#include "csrc/matmul/cpu_operands.h"
#include "csrc/matmul/gemv/lines.h"

namespace mk::MK_ISA {

// Lines are rows with along_k, and columns otherwise. A place counts along a line.
template <typename T, typename Stored>
class StagedTile {
 public:
  static constexpr int length = 512;
  static constexpr T zeros[length] = {};

  explicit StagedTile(const CpuProduct& p) : p_(p) {}

  // The lines past `count` are zeros.
  Lines<T> read(const Operands<T>& operands, int64_t line, int count, int64_t place, int places) {
    Lines<T> lines(1);
    for (int i = 0; i < line_count; i++) {
      if (i < count) read_line(operands, line + i, place, places, values_[i]);
      lines.now[i] = lines.next[i] = i < count ? values_[i] : zeros;
    }
    return lines;
  }

 private:
  void read_line(const Operands<T>& operands, int64_t line, int64_t place, int places, T* to) {
    int64_t row = p_.along_k ? line : place, depth = p_.along_k ? place : line;
    auto [row_stride, column_stride] = p_.strides[role_a];
    int64_t stride = p_.along_k ? column_stride : row_stride;
    const Stored* from = operands.template at<Stored>(role_a, row, depth);
    if (!p_.data[role_lhs_mask]) return read_run(from, stride, places, to);
    // A piece starts with a block.
    int shift = p_.along_k ? p_.k_shift : p_.m_shift, done = 0;
    operands.read_lhs_scales(row, depth, p_.along_k, ((places - 1) >> shift) + 1, scales_);
    if constexpr (sizeof(T) == 4) {
      const auto sources = lane_numbers<Vec<int32_t>>() >> shift;
      const Stored* next = from + line_count * (p_.along_k ? row_stride : column_stride);
      for (; stride == 1 && done + lanes<T> <= places; done += lanes<T>) {
        __builtin_prefetch(next + done, 0, 2);
        Vec<T> scales = load(scales_ + (done >> shift));
        if (shift > 0) scales = permute(scales, sources);
        store(to + done, scales != 0 ? load(from + done) * scales : Vec<T>{});
      }
    }
    read_run(from + done * stride, stride, places - done, to + done);
    for (int i = done; i < places; i++)
      to[i] = scales_[i >> shift] != 0 ? to[i] * scales_[i >> shift] : 0;
  }

  const CpuProduct& p_;
  alignas(64) T values_[line_count][length], scales_[length + 16];
};

}  // namespace mk::MK_ISA
