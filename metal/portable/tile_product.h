// One simdgroup's share of the product of two operand tiles.
//
// The share is Strips strips of 16 lines of the Wide tile, 64 lines apart from `line` on, by all
// lines of the Narrow one. sums[s][j][e] belongs to wide line 64 s + fragment_row + 8 (e / 2)
// and narrow line 8 j + fragment_column + e % 2. Four neighbouring simdgroups cover 64 lines.
//
// add<Depth> multiplies Depth values along k, after clearing the sums if asked to. With C::wgmma it
// only starts to, and wait<N> waits for all but the last N calls. In place of the wide tile,
// add_weighted takes another product's sums, from as_operand. It takes the narrow tile's lines from
// `first_line` on, which must not lie along k.
#pragma once

#include "metal/portable/fragment.h"
#include "metal/portable/threads.h"
#include "metal/portable/tile_layout.h"
#include "metal/portable/wgmma.h"

namespace mk {

// An operand on CUDA: 16 lines by 32 bytes. Exact float32 is the sum of two TF32 parts; an infinity
// has only one.
struct Fragment {
  uint high[4], finite_high[4], low[4];
};

template <typename C, typename Wide, typename Narrow, int Strips>
struct TileProduct {
  using T = typename C::T;
  MK_CONST int tiles = Narrow::lines / 8;

  float sums[Strips][tiles][4];

  MK_INLINE void clear() thread {
    MK_UNROLL
    for (int i = 0; i < Strips * tiles * 4; i++) sums[i / 4 / tiles][i / 4 % tiles][i % 4] = 0.0f;
  }

  // For one strip, whose lane has the lines fragment_row + 8 h. Of all lanes' values of that line:
  MK_INLINE float largest_of_line(int h) const thread {
    float largest = max(sums[0][0][2 * h], sums[0][0][2 * h + 1]);
    MK_UNROLL
    for (int j = 1; j < tiles; j++)
      largest = max(largest, max(sums[0][j][2 * h], sums[0][j][2 * h + 1]));
    largest = max(largest, shuffle_xor(largest, 1));
    return max(largest, shuffle_xor(largest, fragment_row_bit));
  }

  // Of this lane's values alone. Several such sums can share one sum_over_line.
  MK_INLINE float own_sum_of_line(int h) const thread {
    float even = sums[0][0][2 * h], odd = sums[0][0][2 * h + 1];
    MK_UNROLL
    for (int j = 1; j < tiles; j++) {
      even += sums[0][j][2 * h];
      odd += sums[0][j][2 * h + 1];
    }
    return even + odd;
  }

  static MK_INLINE float sum_over_line(float own) {
    own += shuffle_xor(own, 1);
    return own + shuffle_xor(own, fragment_row_bit);
  }

  MK_INLINE void scale_line(int h, float factor) thread {
    MK_UNROLL
    for (int i = 0; i < 2 * tiles; i++) sums[0][i / 2][2 * h + i % 2] *= factor;
  }

  // With C::wgmma the narrow tile is multiplied where it lies. So the threads that copied
  // it pass each chunk to `prepare`, and then call `share`.
#if defined(__METAL_VERSION__)

  static MK_INLINE void prepare(threadgroup T*) {}
  static MK_INLINE void share() {}

  // The order of a sum's terms is free. So `run` products share 8 * run values along k in such a
  // way that a lane's values are neighbours, and one read serves them all.
  template <int Depth, bool Clears = false>
  MK_INLINE void add(const threadgroup T* wide, const threadgroup T* narrow, uint line,
                     uint first_k, uint lane) thread {
    if (Clears) clear();
    constexpr int run = Depth % 32 == 0 ? 4 : 2;
    uint row = fragment_row(lane), column = fragment_column(lane);
    for (uint k = first_k; k < first_k + Depth; k += 8 * run) {
      float left[2 * Strips][2][run], right[2][run];
      MK_UNROLL
      for (int i = 0; i < 4 * Strips; i++) {
        read_run<Wide, run>(wide, line + i / 4 * 64 + i / 2 % 2 * 8 + row,
                            k + (column + i % 2) * run, left[i / 2][i % 2]);
      }
      MK_UNROLL
      for (int j = 0; j < tiles; j++) {
        read_pair_of_runs<run>(narrow, 8 * j + column, k + row * run, right[0], right[1]);
        MK_UNROLL
        for (int i = 0; i < 2 * Strips; i++) {
          thread float* pair = sums[i / 2][j] + i % 2 * 2;
          simdgroup_float8x8 sum = from_pair(pair[0], pair[1]);
          MK_UNROLL
          for (int s = 0; s < run; s++) {
            simdgroup_float8x8 a = from_pair(left[i][0][s], left[i][1][s]);
            simdgroup_float8x8 b = from_pair(right[0][s], right[1][s]);
            simdgroup_multiply_accumulate(sum, a, b, sum);
          }
          pair[0] = sum.thread_elements()[0];
          pair[1] = sum.thread_elements()[1];
        }
      }
    }
  }

  MK_INLINE TileProduct as_operand() const thread { return *this; }

  template <typename Weights>
  MK_INLINE void add_weighted(const thread Weights& weights, const threadgroup T* narrow,
                              uint first_line, uint lane) thread {
    MK_UNROLL
    for (int i = 0; i < Weights::tiles * tiles; i++) {
      int k = i / tiles, j = i % tiles;
      float pair[2];
      read_wide<2>(narrow + Narrow::offset(first_line + 8 * j + fragment_column(lane),
                                           8 * k + fragment_row(lane)),
                   pair);
      simdgroup_float8x8 b = from_pair(pair[0], pair[1]);
      MK_UNROLL
      for (int e = 0; e < 4; e += 2) {
        simdgroup_float8x8 a = from_pair(weights.sums[0][k][e], weights.sums[0][k][e + 1]);
        simdgroup_float8x8 sum = from_pair(sums[0][j][e], sums[0][j][e + 1]);
        simdgroup_multiply_accumulate(sum, a, b, sum);
        sums[0][j][e] = sum.thread_elements()[0];
        sums[0][j][e + 1] = sum.thread_elements()[1];
      }
    }
  }

  template <typename Tile, int Run>
  static MK_INLINE void read_run(const threadgroup T* tile, uint line, uint k, thread float* to) {
    if constexpr (Tile::along_k) {
      read_wide<Run>(tile + Tile::offset(line, k), to);
    } else {
      MK_UNROLL
      for (int s = 0; s < Run; s++) to[s] = float(tile[Tile::offset(line, k + s)]);
    }
  }

  // From two neighbouring lines of the narrow tile.
  template <int Run>
  static MK_INLINE void read_pair_of_runs(const threadgroup T* tile, uint line, uint k,
                                          thread float* first, thread float* second) {
    if constexpr (Narrow::along_k) {
      read_run<Narrow, Run>(tile, line, k, first);
      read_run<Narrow, Run>(tile, line + 1, k, second);
    } else {
      MK_UNROLL
      for (int s = 0; s < Run; s++) {
        float pair[2];
        read_wide<2>(tile + Narrow::offset(line, k + s), pair);
        first[s] = pair[0];
        second[s] = pair[1];
      }
    }
  }

  template <int Pending>
  MK_INLINE void wait() thread {}

#else

  static MK_INLINE void prepare(T* chunk) {
    if constexpr (C::wgmma && C::tf32) {
      Pack<T, 4> pack = read_pack<4>(chunk);
      MK_UNROLL
      for (int i = 0; i < 4; i++) pack.values[i] = unbiased(pack.values[i]);
      write_pack(pack, chunk);
    }
  }

  // Warpgroup products read threadgroup memory by another path than it was written.
  static MK_INLINE void share() {
    if constexpr (C::wgmma) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  template <int Depth, bool Clears = false>
  MK_INLINE void add(const T* wide, const T* narrow, uint line, uint first_k, uint lane) {
    if (Clears && (!C::wgmma || C::tf32)) clear();
    if constexpr (C::wgmma && C::tf32) {
#if __CUDA_ARCH__ == 900
      constexpr int count = Depth / 8 * Strips;
      uint64_t right = describe_tile<Narrow>(narrow, 0, first_k);
      Fragment left[count];
      MK_UNROLL
      for (int i = 0; i < count; i++)
        left[i] = fetch<Wide>(wide, line + i % Strips * 64, first_k + i / Strips * 8, lane);
      MK_UNROLL
      for (int i = 0; i < 4 * count; i++) asm volatile("" : "+r"(left[i / 4].high[i % 4]));
      pin(sums);
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
      MK_UNROLL
      for (int i = 0; i < count; i++)
        warpgroup_product(sums[i % Strips], left[i].high,
                          right + Narrow::offset(0, i / Strips * 8) / 4);
      asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
#endif
    } else if constexpr (C::wgmma) {
#if __CUDA_ARCH__ == 900
      uint64_t left = describe_tile<Wide>(wide, line / 64 * 64, first_k);
      uint64_t right = describe_tile<Narrow>(narrow, 0, first_k);
      pin(sums);
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
      MK_UNROLL
      for (int k = 0; k < Depth; k += 16) {
        MK_UNROLL
        for (int s = 0; s < Strips; s++) {
          uint64_t a = left + Wide::offset(64 * s, k) / 8, b = right + Narrow::offset(0, k) / 8;
          Clears&& k == 0
              ? warpgroup_product<!Wide::along_k, !Narrow::along_k, 0>(T(), sums[s], a, b)
              : warpgroup_product<!Wide::along_k, !Narrow::along_k>(T(), sums[s], a, b);
        }
      }
      asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
#endif
    } else {
      MK_UNROLL
      for (int k = 0; k < Depth; k += 32 / sizeof(T)) {
        Fragment left[Strips];
        MK_UNROLL
        for (int s = 0; s < Strips; s++)
          left[s] = fetch<Wide>(wide, line + 64 * s, first_k + k, lane);
        MK_UNROLL
        for (int j = 0; j < tiles; j += 2) {
          Fragment right = fetch<Narrow>(narrow, 8 * j, first_k + k, lane);
          MK_UNROLL
          for (int i = 0; i < 2 * Strips; i++)
            multiply(sums[i / 2][j + i % 2], left[i / 2], right, i % 2);
        }
      }
    }
  }

  MK_CONST int depth = 32 / sizeof(T);

  struct Operand {
    MK_CONST int steps = 8 * tiles / depth;
    Fragment parts[steps];
  };

  MK_INLINE Operand as_operand() const {
    Operand operand;
    MK_UNROLL
    for (int i = 0; i < 4 * operand.steps; i++) {
      int k = i / 4, e = i % 4;
      if constexpr (sizeof(T) == 2) {
        const float* pair = sums[0][2 * k + e / 2] + e % 2 * 2;
        operand.parts[k].high[e] = pack_pair<T>(pair[0], pair[1]);
      } else {
        // A lane's two neighbours stand for its two places along k, as they do in fetch<Paired>.
        operand.parts[k].high[e] = __float_as_uint(sums[0][k][e % 2 * 2 + e / 2]);
        if (e == 3) split(operand.parts[k]);
      }
    }
    return operand;
  }

  template <typename Weights>
  MK_INLINE void add_weighted(Weights& weights, const T* narrow, uint first_line, uint lane) {
    constexpr int steps = Weights::steps;
    auto& left = weights.parts;
    if constexpr (C::wgmma) {
#if __CUDA_ARCH__ == 900
      uint64_t right = describe_tile<Narrow>(narrow, first_line, 0);
      MK_UNROLL
      for (int i = 0; i < 4 * steps; i++) asm volatile("" : "+r"(left[i / 4].high[i % 4]));
      pin(sums);
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
      MK_UNROLL
      for (int k = 0; k < steps; k++)
        warpgroup_product<1>(T(), sums[0], left[k].high, right + Narrow::offset(0, k * depth) / 8);
      asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
#endif
    } else {
      MK_UNROLL
      for (int i = 0; i < steps * tiles; i += 2) {
        int k = i / tiles, j = i % tiles;
        Fragment right = fetch<Narrow, true>(narrow, first_line + 8 * j, k * depth, lane);
        multiply(sums[0][j], left[k], right, 0);
        multiply(sums[0][j + 1], left[k], right, 1);
      }
    }
  }

  template <int Pending>
  MK_INLINE void wait() {
#if __CUDA_ARCH__ == 900
    if constexpr (C::wgmma) {
      asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
      pin(sums);
    }
#endif
  }

  // Tensor cores drop the low bits. Adding their average worth first removes that bias in one
  // instruction, and leaves values that are TF32 already as they are.
  static MK_INLINE float unbiased(float x) { return x * (1.0f + 0x1.7p-12f); }

  template <typename Tile, bool Paired = false>
  static MK_INLINE Fragment fetch(const T* tile, uint line, uint k, uint lane) {
    constexpr uint chunk = 16 / sizeof(T);
    Fragment f;
    uint* r = f.high;
    line += Tile::along_k || sizeof(T) == 2 ? lane & 8 : 0;
    if constexpr (Tile::along_k) {
      asm volatile(
          "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
          : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
          : "r"(shared_address(tile + Tile::offset(line + lane % 8, k + lane / 16 * chunk))));
    } else if constexpr (sizeof(T) == 2) {
      asm volatile(
          "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
          : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
          : "r"(shared_address(tile + Tile::offset(line, k + lane / 16 * chunk + lane % 8))));
    } else {
      MK_UNROLL
      for (int q = 0; q < 4; q++)
        r[q] = as_type<uint>(
            tile[Tile::offset(line + q % 2 * 8 + lane / 4,
                              k + (Paired ? lane % 4 * 2 + q / 2 : q / 2 * 4 + lane % 4))]);
    }
    split(f);
    return f;
  }

  static MK_INLINE void split(Fragment& f) {
    uint* r = f.high;
    if constexpr (sizeof(T) == 4 && C::tf32) {
      MK_UNROLL
      for (int q = 0; q < 4; q++) r[q] = __float_as_uint(unbiased(__uint_as_float(r[q])));
    } else if constexpr (sizeof(T) == 4) {
      MK_UNROLL
      for (int q = 0; q < 4; q++) {
        float value = __uint_as_float(r[q]);
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(r[q]) : "f"(value));
        float low = value - __uint_as_float(r[q]);
        f.finite_high[q] = low == low ? r[q] : 0;
        f.low[q] = low == low ? __float_as_uint(low) : 0;
      }
    }
  }

  static MK_INLINE void multiply(float* sum, const Fragment& a, const Fragment& b, int which) {
    if constexpr (sizeof(T) == 4 && !C::tf32) {
      // Tensor cores truncate their sums, which would show over many steps.
      float step[4] = {};
      multiply_fragments(T(), step, a.low, b.finite_high[which], b.finite_high[which + 2]);
      multiply_fragments(T(), step, a.finite_high, b.low[which], b.low[which + 2]);
      multiply_fragments(T(), step, a.high, b.high[which], b.high[which + 2]);
      MK_UNROLL
      for (int e = 0; e < 4; e++) sum[e] += step[e];
    } else {
      multiply_fragments(T(), sum, a.high, b.high[which], b.high[which + 2]);
    }
  }

#endif
};

}  // namespace mk
