// The CPU's loops over a tile's buffer. Each reads and writes every vector once.
#pragma once

#include "csrc/hadamard/cpu_kernel.h"
#include "csrc/runtime/simd/vector.h"
#include "metal/hadamard/mix.h"

namespace mk::MK_ISA {

using hadamard::mix;

// Half the registers hold values, and the rest hold what is computed from them.
constexpr int max_radix = vector_registers / 2;

// Asks for the next tile's input and output while this one is computed, evenly over its sweeps,
// so that memory is never idle.
struct Prefetcher {
  const char *in, *out;
  int64_t bytes;
  int64_t bytes_per_vector;
  int64_t asked, due;

  MK_INLINE void advance(int vectors) {
    due = least(due + vectors * bytes_per_vector, bytes);
    for (; asked < due; asked += 64) {
      __builtin_prefetch(in + asked, 0, 2);
      __builtin_prefetch(out + asked, 0, 2);
    }
  }
};

// Butterflies between the lanes that differ in a bit of `masks`.
template <typename T, int Count, int Mask = 1>
MK_INLINE void mix_lanes(Vec<T>* x, int masks) {
  if constexpr (Mask < lanes<T>) {
    if (masks & Mask) {
      Vec<T> signs;
      for (int lane = 0; lane < lanes<T>; lane++) signs[lane] = lane & Mask ? -1 : 1;
      MK_UNROLL
      for (int i = 0; i < Count; i++) x[i] = multiply_add(signs, x[i], swap_lanes<Mask>(x[i]));
    }
    mix_lanes<T, Count, 2 * Mask>(x, masks);
  }
}

// The first sweep: converts, applies signs, and mixes lanes and Radix neighbouring vectors.
template <int Radix, typename T, typename In>
void open_sweep(const In* from, const T* signs, T* to, int64_t count, int lane_masks,
                Prefetcher& prefetcher) {
  Prefetcher ahead = prefetcher;
  for (int64_t at = 0; at < count; at += Radix * lanes<T>) {
    Vec<T> x[Radix];
    MK_UNROLL
    for (int i = 0; i < Radix; i++) x[i] = load(from + at + i * lanes<T>);
    if (signs) {
      MK_UNROLL
      for (int i = 0; i < Radix; i++) x[i] *= load(signs + at + i * lanes<T>);
    }
    ahead.advance(Radix);
    mix_lanes<T, Radix>(x, lane_masks);
    mix<Radix, false, 1>(x);
    MK_UNROLL
    for (int i = 0; i < Radix; i++) store(to + at + i * lanes<T>, x[i]);
  }
  prefetcher = ahead;
}

template <typename T>
struct Finish {
  T scale;
  const T* signs;
};

// Mixes Radix vectors that lie `stride` apart. The last sweep also scales, signs and rounds.
template <int Radix, bool Transposed, bool Last, typename T, typename Out>
void sweep(const T* from, Out* to, int64_t count, int64_t stride, Finish<T> finish,
           Prefetcher& prefetcher) {
  Prefetcher ahead = prefetcher;
  for (int64_t block = 0; block < count; block += Radix * stride) {
    for (int64_t at = block; at < block + stride; at += lanes<T>) {
      Vec<T> x[Radix];
      MK_UNROLL
      for (int i = 0; i < Radix; i++) x[i] = load(from + at + i * stride);
      ahead.advance(Radix);
      mix<Radix, Transposed, 1>(x);
      if (Last && finish.signs) {
        MK_UNROLL
        for (int i = 0; i < Radix; i++) x[i] *= load(finish.signs + at + i * stride);
      }
      MK_UNROLL
      for (int i = 0; i < Radix; i++)
        store(to + at + i * stride, Last ? x[i] * finish.scale : x[i]);
    }
  }
  prefetcher = ahead;
}

// Applies a large H_m in place. `work` holds the table of signed sums and `order` more vectors.
template <typename T>
void table_sweep(T* values, int64_t count, int64_t stride, int order, const uint16_t* lookup,
                 Vec<T>* work) {
  using hadamard::table_groups;
  Vec<T>* table = work;
  Vec<T>* partial = work + 16 * table_groups;
  int groups = order / 4;
  for (int64_t block = 0; block < count; block += order * stride) {
    for (T* column = values + block; column < values + block + stride; column += lanes<T>) {
      for (int first = 0; first < groups; first += table_groups) {
        int last = least(first + table_groups, groups);
        for (int group = first; group < last; group++) {
          Vec<T> x[4], sums[8];
          for (int i = 0; i < 4; i++) x[i] = load(column + (4 * group + i) * stride);
          hadamard::signed_sums<1>(x, sums);
          MK_UNROLL
          for (int quad = 0; quad < 16; quad++) {
            Vec<T> sum = sums[hadamard::signed_sum_index(quad)];
            table[(group - first) * 16 + quad] = quad & 1 ? -sum : sum;
          }
        }
        for (int row = 0; row < order; row += 4) {
          Vec<T> y[4];
          for (int i = 0; i < 4; i++) y[i] = first == 0 ? Vec<T>{} : partial[row + i];
          for (int group = first; group < last; group++) {
            MK_UNROLL
            for (int i = 0; i < 4; i++) {
              size_t entry = lookup[(row + i) * groups + group];
              y[i] += *reinterpret_cast<Vec<T>*>(reinterpret_cast<char*>(table) +
                                                 entry * (vector_bytes / hadamard::lookup_unit));
            }
          }
          for (int i = 0; i < 4; i++) {
            store(last == groups ? column + (row + i) * stride
                                 : reinterpret_cast<T*>(partial + row + i),
                  y[i]);
          }
        }
      }
    }
  }
}

// Calls body with `radix`, a power of two up to max_radix, as a compile-time constant.
template <int Radix = max_radix, typename Body>
MK_INLINE void with_radix(int64_t radix, Body body) {
  if (radix == Radix) {
    body(std::integral_constant<int, Radix>());
  } else if constexpr (Radix > 1) {
    with_radix<Radix / 2>(radix, body);
  }
}

}  // namespace mk::MK_ISA
