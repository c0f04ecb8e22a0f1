// Sorts keys with their indices on the CPU, and keeps the order of equal keys.
#pragma once

#include "csrc/runtime/simd/compress.h"

namespace mk::MK_ISA {

// Both lists have room for a further vector.
template <typename Key>
struct Entries {
  Key *keys, *indices;
};

// Returns the one of the two that holds the result.
template <typename Key>
Entries<Key> sort_entries(Entries<Key> from, Entries<Key> spare, int64_t count, int key_bytes) {
  constexpr int width = lanes<Key>;
  if (count <= 12 * width) {
    // A key's place is the number of those before it.
    for (int first = 0; first < count; first += width) {
      auto keys = load_as<Vec<Key>>(from.keys + first);
      Vec<Key> places = {}, own = lane_numbers<Vec<Key>>() + Key(first);
      int end = least<int>(first + width, count), j = 0;
      for (; j < first; j++) places = splat(from.keys[j]) <= keys ? places + 1 : places;
      for (; j < end; j++) {
        Vec<Key> other = splat(from.keys[j]);
        places = (other < keys) | ((other == keys) & (splat(Key(j)) < own)) ? places + 1 : places;
      }
      for (; j < count; j++) places = splat(from.keys[j]) < keys ? places + 1 : places;
      for (int i = first; i < end; i++)
        spare.keys[places[i - first]] = from.keys[i],
                              spare.indices[places[i - first]] = from.indices[i];
    }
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
