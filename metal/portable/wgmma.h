// Hopper's wgmma: products of 64 x 16 by 16 x N, which four simdgroups issue together and which run
// asynchronously, straight from threadgroup memory.
#pragma once

#include "metal/portable/tile_layout.h"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900

namespace mk {

// The start, the bytes from one panel to the next and from eight rows to the next, and the swizzle.
template <typename Tile, typename T>
MK_INLINE uint64_t describe_tile(const T* tile, uint line, uint k) {
  constexpr uint64_t panel_bytes = Tile::along_k ? 16 : Tile::depth * 128;
  return (shared_address(tile + Tile::offset(line, k)) >> 4) | panel_bytes >> 4 << 16 |
         uint64_t(1024 >> 4) << 32 | uint64_t(1) << 62;
}

#define MK_SUMS_8(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define MK_SUMS_16(i) MK_SUMS_8(i), MK_SUMS_8(i + 1)
#define MK_SUMS_32(i) MK_SUMS_16(i), MK_SUMS_16(i + 2)
#define MK_SUMS_64(i) MK_SUMS_32(i), MK_SUMS_32(i + 4)
#define MK_SUMS_128(i) MK_SUMS_64(i), MK_SUMS_64(i + 8)
#define MK_SUMS_256(i) MK_SUMS_128(i), MK_SUMS_128(i + 16)
// clang-format off
#define MK_REGISTERS_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define MK_REGISTERS_32 MK_REGISTERS_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define MK_REGISTERS_64 MK_REGISTERS_32 \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define MK_REGISTERS_128 MK_REGISTERS_64 \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define MK_REGISTERS_256 MK_REGISTERS_128 \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
  ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95" \
  ", %96, %97, %98, %99, %100, %101, %102, %103" \
  ", %104, %105, %106, %107, %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119" \
  ", %120, %121, %122, %123, %124, %125, %126, %127"
// clang-format on

#define MK_WARPGROUP_PRODUCT(Type, ptx, N, operands)                                        \
  template <int TransposeA, int TransposeB, int Adds = 1>                                   \
  MK_INLINE void warpgroup_product(Type, float (&sums)[N / 8][4], uint64_t a, uint64_t b) { \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." ptx "." ptx              \
                 " {" MK_REGISTERS_##N "}, " operands ";"                                   \
                 : MK_SUMS_##N(0)                                                           \
                 : "l"(a), "l"(b), "n"(TransposeA), "n"(TransposeB), "n"(Adds));            \
  }
#define MK_WARPGROUP_PRODUCTS(Type, ptx)                                \
  MK_WARPGROUP_PRODUCT(Type, ptx, 16, "%8, %9, %12, 1, 1, %10, %11")    \
  MK_WARPGROUP_PRODUCT(Type, ptx, 32, "%16, %17, %20, 1, 1, %18, %19")  \
  MK_WARPGROUP_PRODUCT(Type, ptx, 64, "%32, %33, %36, 1, 1, %34, %35")  \
  MK_WARPGROUP_PRODUCT(Type, ptx, 128, "%64, %65, %68, 1, 1, %66, %67") \
  MK_WARPGROUP_PRODUCT(Type, ptx, 256, "%128, %129, %132, 1, 1, %130, %131")
MK_WARPGROUP_PRODUCTS(bfloat, "bf16")
MK_WARPGROUP_PRODUCTS(half, "f16")

// Any other multiple of 16 lines of B, which must lie along k, goes in powers of two.
template <int TransposeA, int TransposeB, int Adds = 1, typename T, int Tiles>
MK_INLINE void warpgroup_product(T, float (&sums)[Tiles][4], uint64_t a, uint64_t b) {
  static_assert(!TransposeB, "a piece of B starts at a whole number of its rows");
  constexpr int first = Tiles > 16 ? 16 : Tiles > 8 ? 8 : Tiles > 4 ? 4 : 2;
  warpgroup_product<TransposeA, 0, Adds>(T(), reinterpret_cast<float (&)[first][4]>(sums), a, b);
  warpgroup_product<TransposeA, 0, Adds>(
      T(), reinterpret_cast<float (&)[Tiles - first][4]>(sums[first]), a, b + first * (1024 >> 4));
}

// The same with A in registers.
#define MK_WARPGROUP_PRODUCT_OF_FRAGMENTS(Type, ptx, N, operands)                              \
  template <int TransposeB, int Adds = 1>                                                      \
  MK_INLINE void warpgroup_product(Type, float (&sums)[N / 8][4], const uint* a, uint64_t b) { \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." ptx "." ptx                 \
                 " {" MK_REGISTERS_##N "}, " operands ";"                                      \
                 : MK_SUMS_##N(0)                                                              \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(TransposeB),        \
                   "n"(Adds));                                                                 \
  }
#define MK_WARPGROUP_PRODUCTS_OF_FRAGMENTS(Type, ptx)                                            \
  MK_WARPGROUP_PRODUCT_OF_FRAGMENTS(Type, ptx, 64, "{%32, %33, %34, %35}, %36, %38, 1, 1, %37")  \
  MK_WARPGROUP_PRODUCT_OF_FRAGMENTS(Type, ptx, 128, "{%64, %65, %66, %67}, %68, %70, 1, 1, %69") \
  MK_WARPGROUP_PRODUCT_OF_FRAGMENTS(Type, ptx, 256,                                              \
                                    "{%128, %129, %130, %131}, %132, %134, 1, 1, %133")
MK_WARPGROUP_PRODUCTS_OF_FRAGMENTS(bfloat, "bf16")
MK_WARPGROUP_PRODUCTS_OF_FRAGMENTS(half, "f16")

// TF32, with 8 values along k. A comes from registers, and B must lie along k.
#define MK_WARPGROUP_PRODUCT_TF32(N, operands)                                           \
  MK_INLINE void warpgroup_product(float (&sums)[N / 8][4], const uint* a, uint64_t b) { \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N                                  \
                 "k8.f32.tf32.tf32"                                                      \
                 " {" MK_REGISTERS_##N "}, " operands ", 1, 1, 1;"                       \
                 : MK_SUMS_##N(0)                                                        \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));                  \
  }
MK_WARPGROUP_PRODUCT_TF32(32, "{%16, %17, %18, %19}, %20")
MK_WARPGROUP_PRODUCT_TF32(64, "{%32, %33, %34, %35}, %36")
MK_WARPGROUP_PRODUCT_TF32(128, "{%64, %65, %66, %67}, %68")

// Keeps the compiler from moving uses of the sums across the instructions that wait for them.
template <int Strips, int Tiles>
MK_INLINE void pin(float (&sums)[Strips][Tiles][4]) {
  MK_UNROLL
  for (int i = 0; i < Strips * Tiles * 4; i++)
    asm volatile("" : "+f"(sums[i / 4 / Tiles][i / 4 % Tiles][i % 4])::"memory");
}

}  // namespace mk

#endif
