// Sorts the chosen keys of each row, and writes their values and indices. It is a merge sort in
// which every entry finds its own place, and it keeps the order of equal keys.
#pragma once

#include "metal/portable/threads.h"
#include "metal/select/row.h"

namespace mk {
namespace selection {

#define MK_SORT_ARGUMENTS                                                                \
  const device typename C::Bits *values, const device typename C::Key *keys,             \
      const device uint *indices, device typename C::Out *out, device uint *out_indices, \
      constant Params<C::rank>&params, threadgroup float *memory, Position position

// Where entry i goes when its sorted run is merged with the neighbouring one. There are `end` in
// all.
template <typename Keys, typename Key>
MK_INLINE uint merged_place(Keys keys, Key key, uint i, uint run, uint end) {
  uint other = (i ^ run) & ~(run - 1), passed = 0;
  for (uint step = run; step > 0; step /= 2) {
    uint at = other + passed + step - 1;
    if (passed + step <= run && at < end && (i & run ? keys[at] <= key : keys[at] < key))
      passed += step;
  }
  return (i & ~run) + passed;
}

// Until the last launch, the results are keys again.
template <typename C>
MK_INLINE void write_sorted(Row<C> row, int64_t number, uint place, typename C::Key key, uint index,
                            device typename C::Out* out, device uint* out_indices) {
  int64_t at = number * (row.header().rank + 1) + place;
  auto bits = bits_of(ordering<C>(), key);
  if (C::is_last && is_shared(ordering<C>(), key)) {
    row.select(number);
    bits = row.values[row.offset(index, false)];
  }
  out[at] = typename C::Out(C::is_last ? bits : key), out_indices[at] = index;
}

// A threadgroup sorts pieces of C::span entries. Each thread has C::run entries.
template <typename C>
MK_INLINE void sort_pieces(MK_SORT_ARGUMENTS) {
  using Key = typename C::Key;
  constexpr uint tile = C::threads * C::run, counted = C::span < 16 ? C::span : 16;
  threadgroup Key* tile_keys = reinterpret_cast<threadgroup Key*>(memory);
  threadgroup uint* tile_indices = reinterpret_cast<threadgroup uint*>(tile_keys + tile);
  uint count = params.header.rank + 1, pieces = (count - 1) / C::span + 1;
  int64_t group = params.header.first_group + position.group;
  // A tile is one piece of a long list, or several short lists.
  int64_t first_row = C::is_last ? group * (tile / C::span) : uint(group) / pieces;
  uint first_place = C::is_last ? 0 : uint(group) % pieces * C::span;

  Key own[C::run];
  uint own_indices[C::run], places[C::run];
  MK_UNROLL
  for (uint e = 0; e < C::run; e++) {
    uint i = e * C::threads + position.index, place = first_place + i % C::span;
    int64_t row = first_row + i / C::span;
    bool exists = row < params.header.rows && place < count;
    tile_keys[i] = own[e] = exists ? keys[row * count + place] : ~Key(0);
    own_indices[e] = exists ? indices[row * count + place] : 0;
  }
  // The first runs are sorted by counting.
  MK_UNROLL
  for (uint run = counted / 2; run < C::span && run > 0; run *= 2) {
    barrier();
    MK_UNROLL
    for (uint e = 0; e < C::run; e++) {
      uint i = e * C::threads + position.index, first = i / counted * counted;
      if (run >= counted) {
        own[e] = tile_keys[i], own_indices[e] = tile_indices[i];
        places[e] = merged_place(tile_keys, own[e], i, run, tile);
        continue;
      }
      places[e] = first;
      MK_UNROLL
      for (uint j = 0; j < counted; j++)
        places[e] += first + j < i ? tile_keys[first + j] <= own[e] : tile_keys[first + j] < own[e];
    }
    if (2 * run == C::span) break;
    barrier();
    MK_UNROLL
    for (uint e = 0; e < C::run; e++)
      tile_keys[places[e]] = own[e], tile_indices[places[e]] = own_indices[e];
  }
  MK_UNROLL
  for (uint e = 0; e < C::run; e++) {
    int64_t row = first_row + (e * C::threads + position.index) / C::span;
    uint place = first_place + (C::span > 1 ? places[e] % C::span : 0);
    if (row < params.header.rows && place < count)
      write_sorted<C>({values, values, &params}, row, place, own[e], own_indices[e], out,
                      out_indices);
  }
}

// Merges the sorted pieces of a long list, two at a time.
template <typename C>
MK_INLINE void merge_pieces(MK_SORT_ARGUMENTS) {
  uint count = params.header.rank + 1, per_row = (count - 1) / C::threads + 1;
  uint group = uint(params.header.first_group) + position.group,
       i = group % per_row * C::threads + position.index;
  if (i >= count) return;
  int64_t row = group / per_row;
  keys += row * count;
  uint place = merged_place(keys, keys[i], i, params.header.run, count);
  write_sorted<C>({values, values, &params}, row, place, keys[i], indices[row * count + i], out,
                  out_indices);
}

}  // namespace selection
}  // namespace mk
