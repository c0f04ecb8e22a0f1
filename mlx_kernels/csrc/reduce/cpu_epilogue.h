// A reduction's epilogue: a second walk over the row, which writes an output for each value.
#pragma once

#include "csrc/reduce/cpu_memory.h"
#include "metal/reduce/epilogue_rule.h"

namespace mk::MK_ISA {

// Terms [first, end) of a tile whose states are known.
struct Terms : Tile {
  const char* states;
  int64_t first, end;
};

template <int Mode, typename T>
class EpilogueWriter {
 public:
  EpilogueWriter(const CpuReduction& r, char* buffers)
      : r_(r),
        values_(reinterpret_cast<T*>(buffers)),
        kept_(reinterpret_cast<T*>(buffers + buffer_bytes)),
        weights_(reinterpret_cast<T*>(buffers + 2 * buffer_bytes)) {}

  // Runs go along the rows unless the outputs are the neighbours in memory.
  void write(const Terms& tile) {
    if (weighs_rows(Mode)) read_across(r_, weights_of(r_), tile, 0, 1, weights_);
    for (int v = 0; v * lanes<T> < tile.outputs; v++) {
      Rule rule =
          Rule::of(reinterpret_cast<const typename VectorOperator<op_sum, T>::S*>(tile.states)[v],
                   splat(T(r_.ddof)), load(weights_ + v * lanes<T>));
      store(bases_ + v * lanes<T>, rule.base);
      store(by_ + v * lanes<T>, rule.by);
      store(centres_ + v * lanes<T>, rule.centre);
      if (has_extra) store(extras_ + v * lanes<T>, rule.extra);
    }
    if constexpr (std::is_same_v<T, float>) {
      if (r_.walk == Walk::turned && r_.length < 2 * lanes<T> && is_dense())
        return write_dense(tile);
    }
    bool interleaved = r_.walk == Walk::interleaved;
    if (r_.walk == Walk::across || interleaved || (r_.walk == Walk::turned && r_.length < 8)) {
      if (!interleaved && is_narrow(tile)) return write_narrow(tile);
      int terms = interleaved ? max_tile_outputs / r_.tile_outputs * interleaved_terms : 1;
      for (int i = 0, j = tile.outputs; j < terms * tile.outputs; i++, j++)
        bases_[j] = bases_[i], by_[j] = by_[i], centres_[j] = centres_[i], extras_[j] = extras_[i];
      for (int64_t term = tile.first; term < tile.end; term += terms) {
        write_values_of(walk(r_.reduced, r_.reduced_rank, term, tile.start), r_.kept[0],
                        tile.outputs * least<int64_t>(terms, tile.end - term),
                        6 * terms * r_.reduced[0].stride, [&](int i) { return rules_from(i); });
      }
      return;
    }
    for (int output = 0; output < tile.outputs; output++) {
      Place row = walk(r_.kept, 1, output, tile.start);
      Rule rule = {splat(bases_[output]), splat(by_[output]), splat(centres_[output]),
                   splat(extras_[output])};
      for (int64_t term = tile.first, run; term < tile.end; term += run) {
        run = terms_in_line(r_, term, least<int64_t>(tile.end - term, buffer_values / 2));
        write_values_of(walk(r_.reduced, r_.reduced_rank, term, row), r_.reduced[0], run,
                        r_.kept[0].stride * (r_.walk == Walk::along ? 1 : tile.outputs),
                        [&](int) { return rule; });
      }
    }
  }

 private:
  using Rule = EpilogueRule<Mode, Vec<T>, VectorMath>;
  static constexpr bool has_extra =
      is_of_spread(Mode) || Mode == prod_gradient || is_norm_gradient(Mode);

  Rule rules_from(int output) const {
    return {load(bases_ + output), load(by_ + output), load(centres_ + output),
            load(extras_ + output)};
  }

  bool is_dense() const {
    const Dim &row = r_.reduced[0], &next = r_.kept[0];
    return next.stride == row.stride * row.extent &&
           next.out_stride == row.out_stride * row.extent &&
           next.where_stride == row.where_stride * row.extent &&
           (weighs_rows(Mode) || next.weight_stride == row.weight_stride * row.extent);
  }

  // Short rows that follow each other are one run, in which each lane picks its row's rule.
  void write_dense(const Terms& tile) {
    float per_value = 1.0f / r_.length;
    int count = tile.outputs * r_.length;
    write_values_of(tile.start, r_.reduced[0], count, count, [&](int i) {
      auto rows = __builtin_convertvector((lane_numbers<Vec<float>>() + (i + 0.5f)) * per_value,
                                          Vec<int32_t>);
      Rule rule = rules_from(rows[0]);
      rows -= rows[0];
      return Rule{permute(rule.base, rows), permute(rule.by, rows), permute(rule.centre, rows),
                  permute(rule.extra, rows)};
    });
  }

  // Through the buffers, where every vector is full.
  void write_narrow(const Terms& tile) {
    const CpuOperator& op = r_.ops[0];
    int pitch = r_.tile_outputs, most = buffer_values / 2 / pitch;
    for (int64_t first = tile.first; first < tile.end; first += most) {
      int count = least<int64_t>(most, tile.end - first);
      read_across(r_, values_of(r_), tile, first, count, values_);
      if (r_.where) read_across(r_, where_of(r_), tile, first, count, kept_);
      if (has_second(Mode)) read_across(r_, second_of(r_), tile, first, count, kept_);
      if (weighs_values(Mode)) read_across(r_, weights_of(r_), tile, first, count, weights_);
      for (int output = 0; output < tile.outputs; output += lanes<T>) {
        Rule rule = rules_from(output);
        for (int i = output; i < count * pitch; i += pitch)
          store(values_ + i, result(rule, load(values_ + i), kept_or_second(), weights_, i));
      }
      for_rows_across(r_, tile, first, count, &Place::out, &Dim::out_stride,
                      [&](int64_t at, const Rows& rows, int slot) {
                        if (rows.stride == 1 && sizeof(T) == 4) {
                          return with_float_type<T>(op.out_element, [&]<typename Out>(Out*) {
                            write_rows(values_ + slot, rows, static_cast<Out*>(op.out) + at);
                          });
                        }
                        for (int row = 0; row < rows.rows; row++)
                          write_values(values_ + slot + row * rows.pitch, rows.count,
                                       op.out_element, op.out, at + row * rows.row_stride,
                                       rows.stride);
                      });
    }
  }

  const T* kept_or_second() const { return r_.where || has_second(Mode) ? kept_ : nullptr; }

  static MK_INLINE Vec<T> result(const Rule& rule, Vec<T> x, const T* kept, const T* weights,
                                 int i) {
    Vec<T> y = rule.apply(x, load(weights + i), has_second(Mode) ? load(kept + i) : x);
    return Mode >= rms_norm || !kept ? y
           : load(kept + i) != 0     ? y
                                     : splat(T(Mode == log_softmax ? -__builtin_inf() : 0));
  }

  struct Run {
    int64_t offset;
    int count = 0;
  };

  // All rows of a norm have the same weights, which are then converted once.
  void read_beside(const Source& source, Place at, const Dim& along, int count, T* to, Run& last) {
    if (last.count != count || last.offset != at.*source.offset)
      read_values(source, at.*source.offset, along.*source.stride, count, to);
    last = {at.*source.offset, count};
  }

  // Memory is idle during the exponentials, so they fetch the output, and the input `ahead`.
  template <typename RuleAt>
  MK_INLINE void write_values_of(Place at, const Dim& along, int count, int64_t ahead,
                                 RuleAt rule_at) {
    const CpuOperator& op = r_.ops[0];
    if (r_.where) read_values(where_of(r_), at.where, along.where_stride, count, kept_);
    if (has_second(Mode)) read_beside(second_of(r_), at, along, count, kept_, last_second_);
    if (weighs_values(Mode)) read_beside(weights_of(r_), at, along, count, weights_, last_weights_);
    const T *kept = kept_or_second(), *weights = weights_;
    auto transform = [&]<typename Stored>(const Stored* from, Stored* to, int64_t ahead) {
      int i = 0;
      for (; i + lanes<T> <= count; i += lanes<T>) {
        __builtin_prefetch(to + i + 512, 1);
        __builtin_prefetch(from + i + ahead, 0, 2);
        store(to + i, result(rule_at(i), load(from + i), kept, weights, i));
      }
      if (i < count)
        store_part(to + i, result(rule_at(i), load_part(from + i, count - i), kept, weights, i),
                   count - i);
    };
    if (op.out_element == r_.element && along.stride == 1 && along.out_stride == 1) {
      return with_float_type<T>(r_.element, [&]<typename Stored>(Stored*) {
        transform(static_cast<const Stored*>(r_.in) + at.in, static_cast<Stored*>(op.out) + at.out,
                  ahead);
      });
    }
    read_values(values_of(r_), at.in, along.stride, count, values_);
    transform(values_, values_, 0);
    write_values(values_, count, op.out_element, op.out, at.out, along.out_stride);
  }

  const CpuReduction& r_;
  T *values_, *kept_, *weights_;
  Run last_weights_, last_second_;
  alignas(64) T bases_[max_tile_outputs + lanes<T>], by_[max_tile_outputs + lanes<T>],
      centres_[max_tile_outputs + lanes<T>], extras_[max_tile_outputs + lanes<T>];
};

inline void write_epilogue_of(const CpuReduction& r, const Terms& tile, char* buffers) {
  with_mode<plain_softmax>(r.epilogue, [&](auto mode) {
    if constexpr (walks_again(mode))
      r.ops[0].work == Element::f64 ? EpilogueWriter<mode, double>(r, buffers).write(tile)
                                    : EpilogueWriter<mode, float>(r, buffers).write(tile);
  });
}

}  // namespace mk::MK_ISA
