// The end of Walk::interleaved: each column's states, which lie in many lanes, become one.
#pragma once

#include "csrc/reduce/cpu_operator.h"

namespace mk::MK_ISA {

// Lane j has the terms of column j % columns that stand at place j / columns of their lines.
template <typename Word>
void fold_lanes(const OperatorKernel& kernel, bool has_index, int columns, void* states,
                void* spare) {
  constexpr int members = vector_state_bytes / vector_bytes, width = lanes<Word>;
  using States = Vec<Word>(*)[members];
  States ours = static_cast<States>(states), others = static_cast<States>(spare);
  // So far an index has counted lines.
  for (int j = 0; has_index && j < columns * interleaved_terms; j++) {
    Vec<Word>& indices = ours[j / width][members - 1];
    Word line = indices[j % width];
    if (~line != 0) indices[j % width] = line * interleaved_terms + j / columns;
  }
  for (int half = columns * interleaved_terms / 2; half >= columns; half /= 2) {
    for (int j = 0; j < ((half + width - 1) & -width); j++) {
      unsigned from = half + least(j, half - 1);
      for (int m = 0; m < members; m++)
        others[j / width][m][j % width] = ours[from / width][m][from % width];
    }
    kernel.merge(states, spare, half);
  }
}

inline void fold_columns(const CpuOperator& op, const OperatorKernel& kernel, int columns,
                         void* states, void* spare) {
  (op.work == Element::f32 ? fold_lanes<uint32_t> : fold_lanes<uint64_t>)(kernel,
                                                                          finds_index(op.op),
                                                                          columns, states, spare);
}

}  // namespace mk::MK_ISA
