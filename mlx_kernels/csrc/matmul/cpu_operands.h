// The arrays of one product in a batch, and what its masks say about an element, on the CPU.
#pragma once

#include "csrc/matmul/cpu_product.h"
#include "csrc/quantized/lines.h"
#include "csrc/runtime/simd/runs.h"

namespace mk::MK_ISA {

using namespace matmul;

struct Task {
  int64_t batch, first_row, end_row, first_column, end_column;

  // Tasks that share their columns are neighbours.
  Task(const CpuProduct& p, int64_t index) {
    int64_t row_tasks = ceil_div(p.m, p.task_rows), column_tasks = ceil_div(p.n, p.task_columns);
    batch = index / row_tasks / column_tasks;
    first_row = index % row_tasks * p.task_rows;
    first_column = index / row_tasks % column_tasks * p.task_columns;
    end_row = least(first_row + p.task_rows, p.m);
    end_column = least(first_column + p.task_columns, p.n);
  }
};

template <typename T>
class Operands {
 public:
  Operands(const CpuProduct& product, int64_t batch) : p_(product) {
    advance(p_.batch, p_.batch_rank, batch);
  }

  Operands term(int64_t index) const {
    Operands result = *this;
    result.advance(p_.summed, p_.summed_rank, p_.term_numbers ? p_.term_numbers[index] : index);
    if (p_.data[role_a_index]) result.choose(role_a_index, p_.stacks[role_a]);
    if (p_.data[role_b_index]) result.choose(role_b_index, p_.stacks[role_b]);
    return result;
  }

  // Whether the term's indices are in range.
  bool exists() const { return exists_; }

  // The stored rows of the quantized operand.
  QuantizedRows quantized_rows(Role role) const {
    bool by_rows = (role == role_a) == p_.quantized_along_k;
    auto part = [&](Role part, int bytes) -> QuantizedRows::Part {
      auto [row, column] = p_.strides[part];
      const char* start = static_cast<const char*>(p_.data[part]);
      return {start ? start + offsets_[part] * bytes : nullptr, (by_rows ? row : column) * bytes,
              by_rows ? column : row, p_.elements[part]};
    };
    return {p_.format,
            p_.quantized_along_k ? p_.k
            : role == role_a     ? p_.m
                                 : p_.n,
            part(role, 4), part(role_scales, info(p_.elements[role_scales]).bytes),
            part(role_biases, info(p_.elements[role_biases]).bytes)};
  }

  template <typename Stored>
  Stored* at(Role role, int64_t row, int64_t column) const {
    return static_cast<Stored*>(const_cast<void*>(p_.data[role])) + offset(role, row, column, 0, 0);
  }

  // A scale of 0 skips.
  T out_scale(int64_t row, int64_t column) const {
    return value(role_out_mask, row, column, p_.m_shift, p_.n_shift);
  }
  T lhs_scale(int64_t row, int64_t depth) const {
    return value(role_lhs_mask, row, depth, p_.m_shift, p_.k_shift);
  }
  T rhs_scale(int64_t depth, int64_t column) const {
    return value(role_rhs_mask, depth, column, p_.k_shift, p_.n_shift);
  }
  // Those of `count` neighbouring blocks along k, or along the rows.
  void read_lhs_scales(int64_t row, int64_t depth, bool along_k, int count, T* to) const {
    auto [row_stride, column_stride] = p_.strides[role_lhs_mask];
    int64_t at = offset(role_lhs_mask, row, depth, p_.m_shift, p_.k_shift);
    with_real_type(p_.elements[role_lhs_mask], p_.data[role_lhs_mask], [&](auto* data) {
      __builtin_prefetch(data + at + count);
      read_run(data + at, along_k ? column_stride : row_stride, count, to);
    });
  }
  T threshold(int64_t depth, int64_t column) const {
    return p_.data[role_threshold] ? value(role_threshold, depth, column, 0, 0) : T(p_.threshold);
  }

 private:
  int64_t offset(Role role, int64_t row, int64_t column, int row_shift, int column_shift) const {
    return offsets_[role] + mask_offset(p_.strides[role].row, p_.strides[role].column, row, column,
                                        row_shift, column_shift);
  }

  MK_INLINE T value(Role role, int64_t row, int64_t column, int row_shift, int column_shift) const {
    if (!p_.data[role]) return 1;
    int64_t at = offset(role, row, column, row_shift, column_shift);
    if (p_.elements[role] == Element::boolean)
      return static_cast<const uint8_t*>(p_.data[role])[at];
    return convert(role, at);
  }

  __attribute__((noinline)) T convert(Role role, int64_t at) const {
    T result;
    with_real_type(p_.elements[role], p_.data[role],
                   [&](auto* data) { read_run(data + at, 0, 1, &result); });
    return result;
  }

  void choose(Role role, const BatchDim& stack) {
    int64_t index = -1;
    with_real_type(p_.elements[role], p_.data[role], [&](auto* data) {
      if constexpr (std::is_integral_v<std::decay_t<decltype(*data)>>) index = data[offsets_[role]];
    });
    exists_ &= uint64_t(index) < uint64_t(stack.extent);
    if (exists_) advance(&stack, 1, index);
  }

  void advance(const BatchDim* dims, int rank, int64_t index) {
    for (int d = 0; d < rank; d++) {
      for (int role = 0; role < roles; role++)
        offsets_[role] += index % dims[d].extent * dims[d].strides[role];
      index /= dims[d].extent;
    }
  }

  const CpuProduct& p_;
  int64_t offsets_[roles] = {};
  bool exists_ = true;
};

// The end of the block that `index` is in, or `end` if that comes first.
MK_INLINE int64_t block_end(int64_t index, int shift, int64_t end) {
  return least(((index >> shift) + 1) << shift, end);
}

// Calls body with null pointers to the working type and the stored type.
template <typename Body>
MK_INLINE void with_product_types(Element element, Body body) {
  if (element == Element::f64)
    return body(static_cast<double*>(nullptr), static_cast<double*>(nullptr));
  with_float_type<float>(element,
                         [&](auto* stored) { body(static_cast<float*>(nullptr), stored); });
}

template <typename Worker>
MK_INLINE void run_in_turn(Worker&& worker, const CpuProduct& p, int64_t begin, int64_t end) {
  for (int64_t index = begin; index < end; index++) {
    Task task(p, index);
    worker.run(task, index > begin && task.first_row > 0);
  }
}

// Workers need names of their own: GCC merges instances for like-named templates of two files.
template <template <typename, typename> class Worker>
void run_workers(const CpuProduct& p, int64_t begin, int64_t end, void* scratch) {
  with_product_types(p.element, [&]<typename T, typename Stored>(T*, Stored*) {
    run_in_turn(Worker<T, Stored>(p, scratch), p, begin, end);
  });
}

}  // namespace mk::MK_ISA
