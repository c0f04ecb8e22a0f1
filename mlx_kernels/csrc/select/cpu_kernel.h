// What the CPU's SIMD variants are told about a selection. Plain data; see
// csrc/runtime/simd/vector.h.
#pragma once

#include "csrc/runtime/cpu/isa.h"
#include "csrc/runtime/element.h"
#include "metal/select/params.h"

namespace mk::selection {

// Keys are made this many at a time. A row of one chunk is read once.
constexpr int chunk_keys = 2048;
constexpr int most_parts = 64;

struct CpuSelection {
  const char *values, *second;
  void* const* outputs;
  Kind kind;
  Element element;
  int bytes, fraction_bits;
  bool is_signed, has_where, detailed;
  Header header;
  const Dim* dims;
  int rank, row_rank;

  // Of the keys near the pivot, how many the scratch holds.
  int64_t capacity;
  // Each pass over a row is cut into parts, which in_parallel gives to the threads.
  int parts;
  void (*in_parallel)(int parts, void (*run)(const void* context, int part), const void* context);

  // The scratch has three lists of keys. For kind_top, two of indices follow.
  MK_INLINE int64_t list_size() const {
    int64_t chosen = kind == kind_top ? header.rank + 1 : 0;
    return ((capacity > chosen ? capacity : chosen) + 47) & -16;
  }
};

using CpuKernel = void (*)(const CpuSelection& job, int64_t begin, int64_t end, void* scratch);

}  // namespace mk::selection

namespace mk {
MK_DECLARE_VARIANTS(selection::CpuKernel, selection_kernel)
}
