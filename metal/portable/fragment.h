// The matrix units' smallest pieces. Of an 8 x 8 result, a lane holds two neighbours in one row.
#pragma once

#include "metal/portable/pairs.h"

namespace mk {

#if defined(__METAL_VERSION__)

// The specification leaves this layout open. MLX's own GEMM relies on it too.
MK_INLINE uint fragment_row(uint lane) {
  return (lane / 4 & 4) + lane / 2 % 4;
}

MK_INLINE uint fragment_column(uint lane) {
  return (lane / 4 & 2) * 2 + lane % 2 * 2;
}

MK_INLINE uint first_lane_of_row(uint row) {
  return row / 4 * 16 + row % 4 * 2;
}

// The lanes of a row differ in their lowest bit, and in this one.
MK_CONST int fragment_row_bit = 8;

MK_INLINE simdgroup_float8x8 from_pair(float first, float second) {
  simdgroup_float8x8 result;
  result.thread_elements()[0] = first;
  result.thread_elements()[1] = second;
  return result;
}

// CUDA's instruction below, so that the kernels that use it are valid on every GPU.
template <typename T>
MK_INLINE void multiply_fragments(T, thread float* sum, const thread uint* a, uint b0, uint b1,
                                  uint lane) {
  uint row = fragment_row(lane), column = fragment_column(lane);
  // The lane that has column `row & 6` of row `column`. The next row is two lanes on.
  ushort mirror = ushort(first_lane_of_row(column) + row / 4 * 8 + row / 2 % 2);
  MK_UNROLL
  for (int i = 0; i < 4; i++) {
    uint b = i < 2 ? b0 : b1;
    simdgroup_float8x8 left = from_pair(half_of_pair<T>(a[i], 0), half_of_pair<T>(a[i], 1));
    simdgroup_float8x8 right =
        from_pair(half_of_pair<T>(simd_shuffle(b, mirror), row % 2),
                  half_of_pair<T>(simd_shuffle(b, ushort(mirror + 2)), row % 2));
    simdgroup_float8x8 total = from_pair(sum[i % 2 * 2], sum[i % 2 * 2 + 1]);
    simdgroup_multiply_accumulate(total, left, right, total);
    sum[i % 2 * 2] = total.thread_elements()[0];
    sum[i % 2 * 2 + 1] = total.thread_elements()[1];
  }
}

#else

MK_INLINE uint fragment_row(uint lane) {
  return lane / 4;
}

MK_INLINE uint fragment_column(uint lane) {
  return lane % 4 * 2;
}

MK_INLINE uint first_lane_of_row(uint row) {
  return 4 * row;
}

MK_CONST int fragment_row_bit = 2;

// sum (16 x 8) += a (16 x 32 bytes) @ b (32 bytes x 8). float multiplies as TF32.
#define MK_MULTIPLY_FRAGMENTS(Type, shape, ptx)                                                    \
  MK_INLINE void multiply_fragments(Type, float* sum, const uint* a, uint b0, uint b1, uint = 0) { \
    asm("mma.sync.aligned." shape ".row.col.f32." ptx "." ptx                                      \
        ".f32 "                                                                                    \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                          \
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                                   \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                           \
  }
MK_MULTIPLY_FRAGMENTS(bfloat, "m16n8k16", "bf16")
MK_MULTIPLY_FRAGMENTS(half, "m16n8k16", "f16")
MK_MULTIPLY_FRAGMENTS(float, "m16n8k8", "tf32")

#endif

}  // namespace mk
