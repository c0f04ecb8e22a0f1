// A row's values and their keys on the CPU, a chunk at a time.
#pragma once

#include "csrc/runtime/simd/compress.h"
#include "csrc/runtime/simd/math.h"
#include "csrc/runtime/simd/runs.h"
#include "csrc/select/cpu_kernel.h"

namespace mk::MK_ISA {

using namespace selection;

// Calls body with a null pointer to the unsigned type of that size.
template <typename Key, typename Body>
MK_INLINE void with_bits(int bytes, Body body) {
  if constexpr (sizeof(Key) == 8) {
    body(static_cast<uint64_t*>(nullptr));
  } else {
    bytes == 4   ? body(static_cast<uint32_t*>(nullptr))
    : bytes == 2 ? body(static_cast<uint16_t*>(nullptr))
                 : body(static_cast<uint8_t*>(nullptr));
  }
}

template <typename Key, typename Bits>
MK_INLINE Vec<Key> load_widened(const Bits* from) {
  if constexpr (sizeof(Bits) == 2) {
    return widen(load_as<Bits16>(from));
  } else {
    using Narrow = typename VectorType<Bits, lanes<Key> * sizeof(Bits)>::type;
    return __builtin_convertvector(load_as<Narrow>(from), Vec<Key>);
  }
}

template <typename Key>
MK_INLINE void store_keys(Key* to, Vec<Key> keys) {
  memcpy(to, &keys, sizeof(keys));
}

// Past `count`, a list has room for a vector.
template <typename Key>
struct Chunk {
  int64_t first;
  int count;
  alignas(64) Key keys[chunk_keys + 16];
};

template <typename Key>
class KeyRow {
 public:
  explicit KeyRow(const CpuSelection& job)
      : job(job), order(ordering_of<Key>(job.bytes, job.is_signed, job.fraction_bits, job.kind)) {}

  void select(int64_t row) {
    number = row;
    Offsets at = offsets(row, job.row_rank, job.rank);
    values_ = job.values + at.value * job.bytes, second_ = at.second;
  }

  // Leaves out what `where` does.
  void read(int64_t first, int count, Chunk<Key>& chunk) const {
    chunk.first = first, chunk.count = 0;
    const Ordering<Key> order = this->order;
    for_each_piece(first, count,
                   [&]<typename Bits>(const Bits* from, const uint8_t* where, int size) {
                     auto [_, stride, where_stride] = job.dims[0];
                     Key* __restrict to = chunk.keys + chunk.count;
                     int i = 0;
                     for (; stride == 1 && i + lanes<Key> <= size; i += lanes<Key>) {
                       __builtin_prefetch(from + i + 4096 / sizeof(Bits));
                       store_keys(to + i, key_of(order, load_widened<Key>(from + i)));
                     }
                     for (int j = i; j < size; j++) to[j] = from[j * stride];
                     for (; i < size; i += lanes<Key>)
                       store_keys(to + i, key_of(order, load_as<Vec<Key>>(to + i)));
                     int kept = job.has_where ? 0 : size;
                     for (int i = 0; job.has_where && i < size; i++)
                       to[kept] = to[i], kept += where[i * where_stride];
                     chunk.count += kept;
                   });
  }

  // Calls visit(values, where, count) for stretches along the innermost dimension.
  template <typename Visit>
  MK_INLINE void for_each_piece(int64_t first, int count, Visit visit) const {
    with_bits<Key>(job.bytes, [&]<typename Bits>(Bits*) __attribute__((always_inline)) {
      for (int size; count > 0; first += size, count -= size) {
        size = job.row_rank == 1
                   ? count
                   : least<int64_t>(count, job.dims[0].extent - first % job.dims[0].extent);
        Offsets at = offsets(first, 0, job.row_rank);
        visit(reinterpret_cast<const Bits*>(values_) + at.value,
              reinterpret_cast<const uint8_t*>(job.second) + second_ + at.second, size);
      }
    });
  }

  // Returns whether `where` keeps it.
  MK_INLINE bool read_one(int64_t index, Key& key) const {
    bool kept = true;
    for_each_piece(index, 1,
                   [&](auto* from, const uint8_t* where, int) __attribute__((always_inline)) {
                     key = key_of(order, Key(*from)), kept = !job.has_where || *where;
                   });
    return kept;
  }

  double value(Key key) const {
    Key bits = bits_of(order, key);
    double result;
    with_real_type(job.element, &bits, [&]<typename Stored>(const Stored*) {
      auto stored = load_as<Stored>(&bits);
      if constexpr (is_half<Stored>) {
        result = load_part(&stored, 1)[0];
      } else {
        result = stored;
      }
    });
    return result;
  }

  double logsumexp() const {
    return sizeof(Key) == 8 ? load_as<double>(job.second + 8 * second_)
                            : load_as<float>(job.second + 4 * second_);
  }

  // What these keys add to the ranks of those after them. Masses are integers, in units of 2^-40 of
  // the row's, so that their sums are the same in any order.
  MK_INLINE uint64_t weight(const Key* keys, int64_t count) const {
    return job.kind == kind_keep_mass ? mass(keys, count) : count;
  }

  const CpuSelection& job;
  const Ordering<Key> order;
  int64_t number;

 private:
  struct Offsets {
    int64_t value = 0, second = 0;
  };

  MK_INLINE Offsets offsets(int64_t index, int first_dim, int end_dim) const {
    Offsets at;
    for (int d = first_dim; d < end_dim; d++) {
      int64_t steps = index;
      if (d + 1 < end_dim) steps = index % job.dims[d].extent, index /= job.dims[d].extent;
      at.value += steps * job.dims[d].stride, at.second += steps * job.dims[d].second_stride;
    }
    return at;
  }

  __attribute__((noinline)) uint64_t mass(const Key* keys, int64_t count) const {
    constexpr int most = 1024;
    const Ordering<Key> order = this->order;
    uint64_t total = 0;
    for (alignas(64) float gaps[most]; count > 0; keys += most, count -= most) {
      int size = least<int64_t>(count, most);
      if constexpr (sizeof(Key) == 8) {
        for (int i = 0; i < size; i++) gaps[i] = value(keys[i]) - logsumexp();
      } else {
        with_float_type<float>(job.element, [&]<typename Stored>(Stored*) {
          std::conditional_t<is_half<Stored>, uint16_t, uint32_t> values[most];
          for (int i = 0; i < size; i++) values[i] = bits_of(order, keys[i]);
          convert_run(reinterpret_cast<const Stored*>(values), size, gaps);
        });
      }
      Vec<int32_t> high = {}, low = {};
      float reference = sizeof(Key) == 8 ? 0 : logsumexp();
      for (int i = 0; i < size; i += lanes<float>) {
        Vec<float> mass = VectorMath::exp(load(gaps + i) - reference) * 0x1p20f;
        mass = (lane_numbers<Vec<int32_t>>() < size - i) & (mass < 0x1p21f) ? mass : Vec<float>{};
        auto whole = __builtin_convertvector(mass, Vec<int32_t>);
        high += whole;
        low += __builtin_convertvector(
            (mass - __builtin_convertvector(whole, Vec<float>)) * 0x1p20f, Vec<int32_t>);
      }
      total += (uint64_t(sum_lanes(Vec<uint32_t>(high))) << 20) + sum_lanes(Vec<uint32_t>(low));
    }
    return total;
  }

  const char* values_;
  int64_t second_;
};

// Calls run(part, first index, end) for each part of a row, on several threads.
template <typename Run>
void for_each_part(const CpuSelection& job, Run run) {
  if (job.parts == 1) return run(0, 0, job.header.length);
  auto run_part = [&](int part) {
    run(part, int64_t(job.header.length) * part / job.parts,
        int64_t(job.header.length) * (part + 1) / job.parts);
  };
  job.in_parallel(
      job.parts,
      [](const void* context, int part) {
        (*static_cast<const decltype(run_part)*>(context))(part);
      },
      &run_part);
}

}  // namespace mk::MK_ISA
