// A selection, as the kernels on the GPU and on the CPU see it.
//
// Each value becomes an unsigned key, and each kind of selection starts by finding a row's pivot:
// the key that a sort would put at a given rank. Equal keys count in the order of their indices.
#pragma once

#include "metal/portable/language.h"

namespace mk {
namespace selection {

enum Kind {
  kind_top,         // the largest values in order, and their indices
  kind_keep_count,  // -inf in place of all others
  kind_keep_mass,   // the same, where a value's rank is the sum of the exponentials before it
  kind_partition,   // the values below the pivot, those equal to it, and those above it
  kind_argpartition,
  kind_quantile,
};

constexpr bool is_descending(int kind) {
  return kind <= kind_keep_mass;
}
constexpr bool is_keeping(int kind) {
  return kind == kind_keep_count || kind == kind_keep_mass;
}

// From the bits of a value to its key, and back. Both zeros have one key, and so have all NaNs,
// which are the largest values.
template <typename Key>
struct Ordering {
  Key ones;      // a value's bits
  Key sign;      // or 0
  Key infinity;  // or 0, for integers
  Key flip;      // `ones`, if the largest value comes first
};

// V is Key, or a vector of them.
template <typename Key, typename V>
MK_INLINE V key_of(Ordering<Key> order, V bits) {
  if (order.infinity == 0) return bits ^ (order.sign ^ order.flip);
  V size = bits & (order.sign - 1), key = bits != size ? order.sign - size : order.sign + size;
  return (size > order.infinity ? key | order.ones : key) ^ order.flip;
}

template <typename Key>
MK_INLINE Key bits_of(Ordering<Key> order, Key key) {
  Key sign = order.sign;
  key ^= order.flip;
  return order.infinity == 0 ? key ^ sign : key >= sign ? key - sign : (sign - key) | sign;
}

template <typename Key>
MK_INLINE bool is_nan(Ordering<Key> order, Key key) {
  return order.infinity != 0 && (key ^ order.flip) == order.ones;
}

// Whether bits_of cannot tell which value this key came from.
template <typename Key>
MK_INLINE bool is_shared(Ordering<Key> order, Key key) {
  return is_nan(order, key) || (order.infinity != 0 && (key ^ order.flip) == order.sign);
}

// A float has this many bits of fraction. For integers it is 0.
template <typename Key>
MK_INLINE Ordering<Key> ordering_of(int bytes, bool is_signed, int fraction_bits, int kind) {
  Key top = Key(1) << (8 * bytes - 1), ones = top - 1 + top;
  return {ones, is_signed ? top : Key(0),
          fraction_bits > 0 ? top - (Key(1) << fraction_bits) : Key(0),
          is_descending(kind) ? ones : Key(0)};
}

// A share of a count: a quantile, or the mass of a nucleus. The share has 62 bits after the point,
// and the result is rounded to 31. So 0.3 of 10 is 3, as it is in float64.
MK_CONST int share_bits = 62, position_bits = 31;
MK_INLINE uint64_t share_of(uint64_t share, uint32_t count) {
  return (share >> 31) * count + (((share & 0x7fffffffu) * count + 0x40000000u) >> 31);
}

// The point at a fraction of the way between two neighbours. It cannot overflow.
template <typename T>
MK_INLINE T interpolated(T lower, T upper, T fraction) {
  return fraction == 0 || lower == upper ? lower : lower * (1 - fraction) + upper * fraction;
}

// The second array is a quantile's `where`, or each row's logsumexp.
struct Dim {
  int64_t extent, stride, second_stride;
};

struct Header {
  int64_t rows, first_group;
  uint64_t share;
  uint32_t length, rank;
  // A long row goes to several threadgroups, in a launch for each stage.
  uint32_t splits, split_length, stage;
  uint32_t run;  // the length of the sorted runs that are merged
};

// The dimensions of a row, and then the others. Both are innermost first.
template <int Rank>
struct Params {
  Header header;
  Dim dims[Rank];
};

// What a split leaves for its next stage. Two histograms follow it, for even and for odd stages.
MK_CONST int record_words = 20;

}  // namespace selection
}  // namespace mk
