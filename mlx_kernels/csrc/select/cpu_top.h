// The usual way to the k first keys on the CPU. A bound that is cheap to find lets few more than k
// through, so the row is read once.
#pragma once

#include "csrc/select/cpu_pivot.h"
#include "csrc/select/cpu_sort.h"

namespace mk::MK_ISA {

template <typename Key>
class TopFilter {
 public:
  TopFilter(const KeyRow<Key>& row, PivotSearch<Key>& search, Entries<Key> chosen)
      : row_(row), search_(search), chosen_(chosen), wanted_(row.job.header.rank + 1) {}

  // Lists at least the k first keys, in the order of their indices. Returns how many, or 0 if the
  // bound has let too few or too many through.
  int64_t list() {
    const int64_t length = row_.job.header.length;
    Chunk<Key> chunk;
    if (length <= chunk_keys) {
      row_.read(0, length, chunk);
      start(bound_by_lanes(chunk));
      add(chunk);
    } else {
      start(search_.upper_bound());
      for (int64_t first = 0; first < length; first += chunk_keys) {
        row_.read(first, least<int64_t>(chunk_keys, length - first), chunk);
        if (count_ + chunk.count > row_.job.capacity) return 0;
        add(chunk);
      }
    }
    if (count_ > wanted_ + wanted_ / 4 + 16) trim();
    return count_ >= wanted_ ? count_ : 0;
  }

 private:
  static constexpr int width = lanes<Key>;

  // Of the least keys of many interleaved sets, the k-th.
  Key bound_by_lanes(const Chunk<Key>& chunk) {
    const int sets = (2 * wanted_ + width - 1) & -width;
    if (2 * sets > chunk.count) return ~Key(0);
    for (int first = 0; first < sets; first += width) {
      auto least = load_as<Vec<Key>>(chunk.keys + first);
      for (int i = first + sets; i + width <= chunk.count; i += sets) {
        auto keys = load_as<Vec<Key>>(chunk.keys + i);
        least = keys < least ? keys : least;
      }
      store_keys(chosen_.keys + first, least);
    }
    return search_.in_list(chosen_.keys, sets, wanted_ - 1).key;
  }

  void start(Key bound) { bound_ = bound, count_ = ties_ = 0; }

  // Once there are k keys equal to the bound, no later one can be wanted.
  void add(const Chunk<Key>& chunk) {
    const Vec<Key> bound = splat(bound_);
    const Entries<Key> to = chosen_;
    int64_t count = count_, ties = ties_, wanted = wanted_;
    auto indices = lane_numbers<Vec<Key>>() + Key(chunk.first);
    int i = 0, size = chunk.count;
    auto add_vector = [&](bool takes_ties) __attribute__((always_inline)) {
      auto keys = load_as<Vec<Key>>(chunk.keys + i);
      uint32_t below = lanes_below<Key>(keys, bound), above = lanes_below<Key>(bound, keys);
      uint32_t chosen = (takes_ties ? ~above : below) & first_lanes<Key>(size - i);
      ties += __builtin_popcount(chosen & ~below);
      store_chosen(to.indices + count, indices, chosen);
      count += store_chosen(to.keys + count, keys, chosen);
      i += width, indices += width;
    };
    while (i < size && ties < wanted) add_vector(true);
    while (i < size) add_vector(false);
    count_ = count, ties_ = ties;
  }

  void trim() {
    const Vec<Key> bound = splat(search_.in_list(chosen_.keys, count_, wanted_ - 1).key);
    int64_t count = 0;
    for (int64_t i = 0; i < count_; i += width) {
      auto keys = load_as<Vec<Key>>(chosen_.keys + i);
      uint32_t chosen = ~lanes_below<Key>(bound, keys) & first_lanes<Key>(count_ - i);
      store_chosen(chosen_.indices + count, load_as<Vec<Key>>(chosen_.indices + i), chosen);
      count += store_chosen(chosen_.keys + count, keys, chosen);
    }
    count_ = count;
  }

  const KeyRow<Key>& row_;
  PivotSearch<Key>& search_;
  const Entries<Key> chosen_;
  const int64_t wanted_;
  Key bound_;
  int64_t count_, ties_;
};

}  // namespace mk::MK_ISA
