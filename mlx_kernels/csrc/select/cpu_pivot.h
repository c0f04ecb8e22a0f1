// Finds a row's pivot on the CPU. A short row goes to Hoare's quickselect. In a long one, a sample
// shows where the pivot must be, and one pass collects the keys near there, as in Floyd and Rivest,
// "Expected time bounds for selection" (1975).
#pragma once

#include "csrc/select/cpu_row.h"

namespace mk::MK_ISA {

template <typename Key>
struct Pivot {
  Key key, next;  // the least key above it, which only a quantile gets
  uint64_t rank, before, equal;
  double fraction;  // a quantile's way to the next rank. It is NaN if the row has no answer.
};

template <typename Key>
class PivotSearch {
 public:
  PivotSearch(const KeyRow<Key>& row, Key* lists)
      : row_(row),
        job_(row.job),
        near_(lists),
        lower_(lists + job_.list_size()),
        upper_(lower_ + job_.list_size()) {}

  // With the rank alone, for a row of this weight and largest key.
  Pivot<Key> start(uint64_t total, Key largest) const {
    Pivot<Key> pivot = {0, none, job_.header.rank};
    double share = job_.header.share * 0x1p-62;
    if (total == 0 || (job_.kind == kind_quantile && is_nan(row_.order, largest))) {
      pivot.fraction = __builtin_nan("");
    } else if (job_.kind == kind_quantile) {
      uint64_t position = share_of(job_.header.share, total - 1);
      pivot.rank = position >> position_bits;
      pivot.fraction =
          position == pivot.rank << position_bits ? 0 : share * (total - 1) - pivot.rank;
    } else if (job_.kind == kind_keep_mass) {
      pivot.rank = __builtin_ceil(share * total);
      pivot.rank -= pivot.rank > 0;
    }
    return pivot;
  }

  Pivot<Key> in_chunk(const Chunk<Key>& chunk) {
    Pivot<Key> pivot = start(row_.weight(chunk.keys, chunk.count),
                             job_.kind == kind_quantile ? largest(chunk.keys, chunk.count) : 0);
    if (pivot.fraction >= 0)
      quickselect(chunk.keys, chunk.count, pivot, job_.kind == kind_keep_mass);
    return pivot;
  }

  Pivot<Key> in_long_row() {
    // The pivot lies between the bounds.
    Range bounds = {0, row_.order.ones}, range = guess();
    Census census = take_census(range);
    Pivot<Key> pivot = start(census.total, census.largest);
    while (pivot.fraction >= 0) {
      if (pivot.rank < census.before) {
        range = bounds = {bounds.least, Key(range.least - 1)};
      } else if (pivot.rank >= census.before + census.inside) {
        range = bounds = {Key(range.most + 1), bounds.most};
      } else if (census.found.least == census.found.most || census.count <= job_.capacity) {
        break;
      } else {
        range = bounds = census.found;
        range.most = range.least + (range.most - range.least) / 2;
      }
      census = take_census(range);
    }
    pivot.key = census.found.least, pivot.next = census.next;
    pivot.before = census.before, pivot.equal = census.inside;
    if (pivot.fraction >= 0 && census.found.least != census.found.most)
      quickselect(near_, census.count, pivot, job_.kind == kind_keep_mass);
    return pivot;
  }

  Pivot<Key> in_list(const Key* keys, int64_t count, uint64_t rank) {
    Pivot<Key> pivot = {0, none, rank};
    quickselect(keys, count, pivot, false);
    return pivot;
  }

  // A key that is very likely not below the pivot, and near it.
  Key upper_bound() {
    return sampled(1, sample(least<int64_t>(64 + job_.header.length / 1024, 16384)));
  }

 private:
  static constexpr int width = lanes<Key>;
  static constexpr Key none = ~Key(0);

  struct Range {
    Key least, most;
  };

  // What a pass finds. Weights are those of the keys before a range, inside it, and of all.
  struct Census {
    uint64_t before = 0, inside = 0, total = 0;
    int64_t count = 0;
    Range found = {none, 0};
    Key next = none, largest = 0;
  };

  static Key largest(const Key* keys, int64_t count) {
    Key result = 0;
    for (int64_t i = 0; i < count; i++) result = keys[i] > result ? keys[i] : result;
    return result;
  }

  static Key least_from(const Key* keys, int64_t count, Key limit) {
    // Keys below the limit wrap around.
    Key gap = none - limit;
    for (int64_t i = 0; i < count; i++) gap = least<Key>(gap, keys[i] - limit);
    return limit + gap;
  }

  uint64_t random_below(uint64_t limit) {
    return ((seed_ = seed_ * 0x5851f42d4c957f2d + 1) >> 32) * limit >> 32;
  }

  // It leaves `keys` as they are.
  void quickselect(const Key* keys, int64_t count, Pivot<Key>& pivot, bool by_mass) {
    for (Key *lower = lower_, *upper = upper_;;) {
      if (count <= 16 && !by_mass) return rank_few(keys, count, pivot);
      Key a = keys[random_below(count)], b = keys[random_below(count)],
          c = keys[random_below(count)];
      Key middle = a < b ? (b < c ? b : a < c ? c : a) : (a < c ? a : b < c ? c : b);
      int64_t below = 0, above = 0;
      for (int64_t i = 0; i < count; i += width) {
        auto some = load_as<Vec<Key>>(keys + i);
        uint32_t present = first_lanes<Key>(count - i);
        below += store_chosen(lower + below, some, lanes_below<Key>(some, splat(middle)) & present);
        above += store_chosen(upper + above, some, lanes_below<Key>(splat(middle), some) & present);
      }
      uint64_t before = pivot.before + (by_mass ? row_.weight(lower, below) : below);
      uint64_t equal = (count - below - above) * (by_mass ? row_.weight(&middle, 1) : 1);
      if (pivot.rank < before) {
        keys = lower, count = below, pivot.next = middle;
      } else if (pivot.rank >= before + equal) {
        keys = upper, count = above, pivot.before = before + equal;
      } else {
        pivot.key = middle, pivot.before = before, pivot.equal = equal;
        if (job_.kind == kind_quantile) pivot.next = least(pivot.next, least_from(upper, above, 0));
        return;
      }
    }
  }

  // The pivot is the largest key with no more keys below it than its rank.
  void rank_few(const Key* keys, int count, Pivot<Key>& pivot) const {
    uint32_t lower = 0, others = (1u << count) - 1;
    for (int i = 0; i < count; i += width) {
      auto some = load_as<Vec<Key>>(keys + i);
      Vec<Key> ranks = {};
      for (int j = 0; j < count; j++) ranks = splat(keys[j]) < some ? ranks + 1 : ranks;
      lower |= lanes_below<Key>(ranks, splat(Key(pivot.rank - pivot.before + 1))) << i;
    }
    lower &= others, others &= ~lower;
    Key key = 0;
    for (int j = 0; j < count; j++) {
      key = lower >> j & (keys[j] > key) ? keys[j] : key;
      pivot.next = others >> j & (keys[j] < pivot.next) ? keys[j] : pivot.next;
    }
    uint32_t below = 0;
    for (int i = 0; i < count; i += width)
      below |= lanes_below<Key>(load_as<Vec<Key>>(keys + i), splat(key)) << i;
    pivot.key = key, pivot.before += __builtin_popcount(below & lower),
    pivot.equal = __builtin_popcount(lower & ~below);
  }

  // A range that very likely holds the pivot.
  Range guess() {
    const int64_t length = job_.header.length;
    const double share = job_.header.share * 0x1p-62;
    if (job_.kind == kind_keep_mass)
      return {0, key_near(row_.logsumexp() + __builtin_log((1 - share) / length))};
    int64_t count = sample(least<int64_t>(128 + length / 256, 16384));
    return {sampled(-1, count), sampled(1, count)};
  }

  // It goes to near_. Returns how many keys `where` has left.
  int64_t sample(int64_t wanted) {
    int64_t step = job_.header.length / wanted, count = 0;
    for (int64_t i = 0; i < wanted; i++)
      count += row_.read_one(i * step + random_below(step), near_[count]);
    return count;
  }

  // Three standard deviations to one side of where the pivot would be in the sample.
  Key sampled(int side, int64_t count) {
    double part = job_.kind == kind_quantile ? job_.header.share * 0x1p-62
                                             : double(job_.header.rank) / job_.header.length;
    double rank = count * part + side * (3 * __builtin_sqrt(count * part * (1 - part)) + 1.5);
    return rank < 0 || rank >= count ? (side < 0 ? 0 : row_.order.ones)
                                     : in_list(near_, count, rank).key;
  }

  Key key_near(double value) const {
    Key bits[lanes<float>] = {};
    if constexpr (sizeof(Key) == 8) {
      memcpy(bits, &value, 8);
    } else {
      with_float_type<float>(job_.element, [&]<typename Stored>(Stored*) {
        store(reinterpret_cast<Stored*>(bits), splat(float(value)));
      });
    }
    return key_of(row_.order, Key(bits[0] & row_.order.ones));
  }

  // The keys inside the range go to near_ while they fit, in any order.
  Census take_census(const Range range) {
    Census parts[most_parts], all;
    for_each_part(job_, [&](int part, int64_t first, int64_t end) {
      Census own;
      Chunk<Key> chunk;
      for (alignas(64) Key inside[chunk_keys + 16]; first < end; first += chunk_keys) {
        row_.read(first, least<int64_t>(chunk_keys, end - first), chunk);
        int before = 0, count = 0;
        for (int i = 0, size = chunk.count; i < size; i += width) {
          auto keys = load_as<Vec<Key>>(chunk.keys + i);
          uint32_t present = first_lanes<Key>(size - i),
                   below = lanes_below<Key>(keys, splat(range.least)) & present;
          before += __builtin_popcount(below);
          count += store_chosen(inside + count, keys,
                                present & ~below & ~lanes_below<Key>(splat(range.most), keys));
        }
        Range found = {least_from(inside, count, 0), largest(inside, count)};
        own.found = {least(own.found.least, found.least),
                     found.most > own.found.most ? found.most : own.found.most};
        int64_t at = __atomic_fetch_add(&all.count, count, __ATOMIC_RELAXED);
        if (at + count <= job_.capacity) memcpy(near_ + at, inside, count * sizeof(Key));
        own.inside += row_.weight(inside, count), own.total += row_.weight(chunk.keys, chunk.count);
        for (int i = 0, at = 0; job_.kind == kind_keep_mass && at < before; i += width) {
          auto keys = load_as<Vec<Key>>(chunk.keys + i);
          at += store_chosen(inside + at, keys, lanes_below<Key>(keys, splat(range.least)));
        }
        own.before += row_.weight(inside, before);
        if (job_.kind != kind_quantile) continue;
        if (range.most != none)
          own.next = least(own.next, least_from(chunk.keys, chunk.count, range.most + 1));
        if (Key most = largest(chunk.keys, chunk.count); most > own.largest) own.largest = most;
      }
      parts[part] = own;
    });
    for (const Census* part = parts; part < parts + job_.parts; part++) {
      all.before += part->before, all.inside += part->inside, all.total += part->total;
      all.found.least = least(all.found.least, part->found.least),
      all.next = least(all.next, part->next);
      if (part->found.most > all.found.most) all.found.most = part->found.most;
      if (part->largest > all.largest) all.largest = part->largest;
    }
    return all;
  }

  const KeyRow<Key>& row_;
  const CpuSelection& job_;
  Key *near_, *lower_, *upper_;
  uint64_t seed_ = 1;
};

}  // namespace mk::MK_ISA
