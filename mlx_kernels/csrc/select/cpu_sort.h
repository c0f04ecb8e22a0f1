// Sorts keys with their indices on the CPU, and keeps the order of equal keys.
#pragma once

#include "csrc/runtime/simd/compress.h"

namespace mk::MK_ISA {

// Both lists have room for a further vector.
template <typename Key>
struct Entries {
  Key *keys, *indices;
};

// Moves a vector of entries from `first` on to their places. A key's place is the number of those
// before it, of which only [begin, end) are in doubt.
template <typename Key>
MK_INLINE void place_by_counting(Entries<Key> from, Entries<Key> to, int first, int begin,
                                 int end) {
  auto keys = load_as<Vec<Key>>(from.keys + first);
  Vec<Key> places = splat(Key(begin)), own = lane_numbers<Vec<Key>>() + Key(first);
  int own_end = least<int>(first + lanes<Key>, end), j = begin;
  for (; j < first; j++) places = splat(from.keys[j]) <= keys ? places + 1 : places;
  for (; j < own_end; j++) {
    Vec<Key> other = splat(from.keys[j]);
    places = (other < keys) | ((other == keys) & (splat(Key(j)) < own)) ? places + 1 : places;
  }
  for (; j < end; j++) places = splat(from.keys[j]) < keys ? places + 1 : places;
  for (int i = first; i < own_end; i++)
    to.keys[places[i - first]] = from.keys[i], to.indices[places[i - first]] = from.indices[i];
}

// Spreads the keys over buckets of equal width, and then counts within those. Returns false, and
// moves nothing, if a bucket would have more than `most` keys.
template <typename Key>
bool sort_by_buckets(Entries<Key> entries, Entries<Key> spare, int count, uint32_t most) {
  constexpr int most_bits = 11;
  Key low = entries.keys[0], high = low;
  for (int i = 0; i < count; i++) {
    low = least(low, entries.keys[i]);
    high = entries.keys[i] > high ? entries.keys[i] : high;
  }
  int bits = least(32 - __builtin_clz(count), most_bits);
  int shift = 64 - __builtin_clzll(uint64_t(high - low) | ((1 << bits) - 1)) - bits;
  auto bucket = [=](Key key) { return (key - low) >> shift; };
  // In the end, bucket b is from bounds[b] to bounds[b + 1].
  uint32_t bounds[(1 << most_bits) + 2], largest = 0, buckets = bucket(high) + 1;
  memset(bounds, 0, (buckets + 2) * sizeof(uint32_t));
  for (int i = 0; i < count; i++) bounds[bucket(entries.keys[i]) + 2]++;
  for (uint32_t b = 2, sum = 0; b < buckets + 2; b++) {
    largest = bounds[b] > largest ? bounds[b] : largest;
    bounds[b] = sum += bounds[b];
  }
  if (largest > most) return false;
  for (int i = 0; i < count; i++) {
    uint32_t place = bounds[bucket(entries.keys[i]) + 1]++;
    spare.keys[place] = entries.keys[i], spare.indices[place] = entries.indices[i];
  }
  for (int first = 0; first < count; first += lanes<Key>) {
    Key last = spare.keys[least<int>(first + lanes<Key>, count) - 1];
    place_by_counting(spare, entries, first, bounds[bucket(spare.keys[first])],
                      bounds[bucket(last) + 1]);
  }
  return true;
}

// Returns the one of the two that holds the result.
template <typename Key>
Entries<Key> sort_entries(Entries<Key> from, Entries<Key> spare, int64_t count, int key_bytes) {
  constexpr int width = lanes<Key>, most_counted = 12 * width;
  // Keys of one or two bytes take as few passes of the radix sort.
  if (count > most_counted / 2 && count <= 1 << 14 && key_bytes > 2 &&
      sort_by_buckets(from, spare, count, most_counted))
    return from;
  if (count <= most_counted) {
    for (int first = 0; first < count; first += width)
      place_by_counting(from, spare, first, 0, count);
    return spare;
  }
  // A radix sort, from the lowest byte up.
  for (int shift = 0; shift < 8 * key_bytes; shift += 8) {
    uint32_t starts[257] = {};
    for (int64_t i = 0; i < count; i++) starts[(from.keys[i] >> shift & 255) + 1]++;
    if (starts[(from.keys[0] >> shift & 255) + 1] == count) continue;
    for (int i = 0; i < 256; i++) starts[i + 1] += starts[i];
    for (int64_t i = 0; i < count; i++) {
      uint32_t place = starts[from.keys[i] >> shift & 255]++;
      spare.keys[place] = from.keys[i], spare.indices[place] = from.indices[i];
    }
    Entries<Key> sorted = spare;
    spare = from, from = sorted;
  }
  return from;
}

}  // namespace mk::MK_ISA
