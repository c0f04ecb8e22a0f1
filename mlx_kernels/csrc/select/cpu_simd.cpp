// Writes what a selection makes of each row on the CPU, once its pivot is known.
#include "csrc/select/cpu_top.h"

namespace mk::MK_ISA {

namespace {

template <typename Key>
class RowSelector {
 public:
  RowSelector(const CpuSelection& job, void* scratch)
      : job_(job),
        length_(job.header.length),
        row_(job),
        search_(row_, static_cast<Key*>(scratch)) {
    Key* keys = static_cast<Key*>(scratch);
    Key* indices = keys + 3 * job.list_size();
    chosen_ = {keys, indices}, spare_ = {keys + job.list_size(), indices + job.list_size()};
  }

  void run(int64_t begin, int64_t end) {
    bool goes_across = job_.kind == kind_quantile && length_ <= longest_across && !job_.has_where &&
                       job_.row_rank == 1;
    for (; goes_across && begin + width <= end; begin += width) run_across(begin);
    for (; begin < end; begin++) run(begin);
  }

 private:
  static constexpr int width = lanes<Key>, longest_across = 32;

  // Each lane has a short row, and sorts it by insertion.
  void run_across(int64_t first) {
    Vec<Key> columns[longest_across];
    for (int l = 0; l < width; l++) {
      row_.select(first + l);
      row_.for_each_piece(0, length_, [&](auto* from, auto, int count) {
        for (int64_t i = 0, stride = job_.dims[0].stride; i < count; i++)
          columns[i][l] = from[i * stride];
      });
    }
    for (int i = 0; i < length_; i++) {
      Vec<Key> keys = key_of(row_.order, columns[i]);
      for (int j = 0; j < i; j++) {
        Vec<Key> other = columns[j];
        columns[j] = keys < other ? keys : other, keys = keys < other ? other : keys;
      }
      columns[i] = keys;
    }
    for (int l = 0; l < width; l++) {
      row_.number = first + l;
      pivot_ = search_.start(length_, columns[length_ - 1][l]);
      pivot_.key = columns[pivot_.rank][l], pivot_.before = pivot_.rank, pivot_.equal = 1;
      pivot_.next = columns[least<int64_t>(pivot_.rank + 1, length_ - 1)][l];
      write_quantile();
    }
  }

  void run(int64_t number) {
    row_.select(number);
    if (job_.kind == kind_top && job_.parts <= 4) {
      if (int64_t count = TopFilter(row_, search_, chosen_).list()) return write_sorted(count);
    }
    Chunk<Key> whole;
    if (length_ <= chunk_keys) row_.read(0, length_, whole);
    pivot_ = length_ <= chunk_keys ? search_.in_chunk(whole) : search_.in_long_row();
    if (job_.kind == kind_quantile) return write_quantile();
    if (Passed passed = {}; length_ <= chunk_keys) {
      write(whole, passed);
    } else {
      write_parts();
    }
    if (job_.kind == kind_top) write_sorted(pivot_.rank + 1);
  }

  enum Side { below, equal, above };

  // The keys on each side of the pivot that come before a chunk.
  struct Passed {
    int64_t counts[3];
  };

  // Lists where a chunk's keys on one side are, and returns their number.
  template <Side S>
  MK_INLINE int find(const Chunk<Key>& chunk, Key* __restrict places) const {
    const Vec<Key> pivot = splat(pivot_.key);
    int count = 0;
    for (int i = 0, size = chunk.count; i < size; i += width) {
      auto keys = load_as<Vec<Key>>(chunk.keys + i);
      uint32_t less = lanes_below<Key>(keys, pivot), greater = lanes_below<Key>(pivot, keys);
      uint32_t chosen = S == below ? less : S == above ? greater : ~(less | greater);
      count += store_chosen(places + count, lane_numbers<Vec<Key>>() + Key(i),
                            chosen & first_lanes<Key>(size - i));
    }
    return count;
  }

  void write_parts() {
    Passed passed[most_parts + 1];
    passed[0] = {};
    auto for_each_chunk = [&](auto visit) {
      for_each_part(job_, [&](int part, int64_t first, int64_t end) {
        for (Chunk<Key> chunk; first < end; first += chunk_keys) {
          row_.read(first, least<int64_t>(chunk_keys, end - first), chunk);
          visit(chunk, part);
        }
      });
    };
    for (int part = 1; part <= job_.parts; part++) passed[part] = {};
    if (job_.parts > 1 && job_.kind != kind_keep_mass) {
      for_each_chunk([&](const Chunk<Key>& chunk, int part) {
        int less = 0, same = 0;
        for (int i = 0; i < chunk.count; i++)
          less += chunk.keys[i] < pivot_.key, same += chunk.keys[i] == pivot_.key;
        auto& counts = passed[part + 1].counts;
        counts[below] += less, counts[equal] += same, counts[above] += chunk.count - less - same;
      });
      for (int i = 3; i < 3 * job_.parts; i++)
        passed[i / 3].counts[i % 3] += passed[i / 3 - 1].counts[i % 3];
    }
    for_each_chunk([&](const Chunk<Key>& chunk, int part) { write(chunk, passed[part]); });
  }

  void write(const Chunk<Key>& chunk, Passed& passed) {
    alignas(64) Key places[chunk_keys + 16];
    if (is_keeping(job_.kind)) return write_kept(chunk, passed, places);
    auto write_side = [&](Side side, int64_t start, int count) {
      int64_t place = start + passed.counts[side];
      passed.counts[side] += count;
      if (job_.kind == kind_top) {
        for (int i = 0; i < count && place + i <= int64_t(pivot_.rank); i++)
          chosen_.keys[place + i] = chunk.keys[places[i]],
                               chosen_.indices[place + i] = chunk.first + places[i];
      } else if (job_.kind == kind_argpartition) {
        uint32_t* to = static_cast<uint32_t*>(job_.outputs[0]) + row_.number * length_ + place;
        for (int i = 0; i < count; i++) to[i] = chunk.first + places[i];
      } else {
        row_.for_each_piece(chunk.first, 1, [&]<typename Bits>(const Bits* from, auto, int) {
          Bits* to = static_cast<Bits*>(job_.outputs[0]) + row_.number * length_ + place;
          for (int64_t i = 0, stride = job_.dims[0].stride; i < count; i++)
            to[i] = from[int64_t(places[i]) * stride];
        });
      }
    };
    bool is_top = job_.kind == kind_top;
    write_side(below, 0, find<below>(chunk, places));
    if (!is_top || pivot_.before + passed.counts[equal] <= pivot_.rank)
      write_side(equal, pivot_.before, find<equal>(chunk, places));
    if (!is_top) write_side(above, pivot_.before + pivot_.equal, find<above>(chunk, places));
  }

  void write_kept(const Chunk<Key>& chunk, Passed& passed, Key* places) {
    // A row with no mass is kept whole.
    const Key last = pivot_.fraction == 0 ? pivot_.key : row_.order.ones,
              dropped = row_.order.infinity | row_.order.sign;
    row_.for_each_piece(
        chunk.first, chunk.count, [&]<typename Bits>(const Bits* from, auto, int count) {
          Bits* to = static_cast<Bits*>(job_.outputs[0]) + row_.number * length_ + chunk.first;
          int64_t stride = job_.dims[0].stride;
          if (stride == 1 && to != from) memcpy(to, from, count * sizeof(Bits));
          for (int i = 0; stride != 1 && i < count; i++) to[i] = from[i * stride];
          for (int i = 0; i < count; i++) to[i] = chunk.keys[i] <= last ? to[i] : Bits(dropped);
          if (job_.kind == kind_keep_mass || pivot_.before + pivot_.equal == pivot_.rank + 1)
            return;
          int ties = find<equal>(chunk, places);
          int64_t wanted = pivot_.rank + 1 - pivot_.before - passed.counts[equal];
          for (int64_t i = wanted > 0 ? wanted : 0; i < ties; i++) to[places[i]] = dropped;
          passed.counts[equal] += ties;
        });
  }

  void write_sorted(int64_t listed) {
    int64_t count = job_.header.rank + 1, start = row_.number * count;
    Entries<Key> sorted = sort_entries(chosen_, spare_, listed, job_.bytes);
    row_.for_each_piece(0, 1, [&]<typename Bits>(const Bits* from, auto, int) {
      Bits* values = static_cast<Bits*>(job_.outputs[0]) + start;
      uint32_t* indices = static_cast<uint32_t*>(job_.outputs[1]) + start;
      for (int64_t i = 0, stride = job_.dims[0].stride; i < count; i++)
        values[i] = from[(indices[i] = sorted.indices[i]) * stride];
    });
  }

  void write_quantile() {
    bool takes_next = pivot_.fraction > 0 && pivot_.rank + 1 == pivot_.before + pivot_.equal;
    Key neighbours[] = {pivot_.key, takes_next ? pivot_.next : pivot_.key};
    double result = pivot_.fraction >= 0 ? interpolated(row_.value(neighbours[0]),
                                                        row_.value(neighbours[1]), pivot_.fraction)
                                         : pivot_.fraction;
    auto write = [&](int output, Element element, double value) {
      if (element == Element::f64)
        return void(static_cast<double*>(job_.outputs[output])[row_.number] = value);
      with_float_type<float>(element, [&]<typename Stored>(Stored*) {
        store_part<1>(static_cast<Stored*>(job_.outputs[output]) + row_.number, splat(float(value)),
                      1);
      });
    };
    write(0, job_.element, result);
    if (!job_.detailed) return;
    for (int i = 0; i < 2; i++) {
      Key bits = bits_of(row_.order, neighbours[i]);
      memcpy(static_cast<char*>(job_.outputs[1 + i]) + row_.number * job_.bytes, &bits, job_.bytes);
    }
    write(3, job_.element == Element::f64 ? Element::f64 : Element::f32, pivot_.fraction);
  }

  const CpuSelection& job_;
  const int64_t length_;
  KeyRow<Key> row_;
  PivotSearch<Key> search_;
  Pivot<Key> pivot_;
  Entries<Key> chosen_, spare_;
};

void select_rows(const CpuSelection& job, int64_t begin, int64_t end, void* scratch) {
  job.bytes == 8 ? RowSelector<uint64_t>(job, scratch).run(begin, end)
                 : RowSelector<uint32_t>(job, scratch).run(begin, end);
}

}  // namespace

extern const selection::CpuKernel selection_kernel = select_rows;

}  // namespace mk::MK_ISA
