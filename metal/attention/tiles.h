// The operands in threadgroup memory, and the products with them.
//
// There are two sides. Side 0 is the queries and the keys, whose products are the scores. Side 1 is
// the cotangent and the values. The tile of a side's rows stays, and those of its columns pass
// through a pipeline of stages. If that does not fit, C::piece is not 0, and each product loads its
// own operands, that many values of a head at a time. With C::packed, the stages hold the
// columns' codes, which are decoded into one tile.
#pragma once

#include "metal/attention/packed_loader.h"
#include "metal/portable/tile_product.h"

namespace mk {
namespace attention {

// Lines with Width values of a head each, as an operand of scores.
template <typename T, int Lines, int Width>
struct HeadTile {
  MK_CONST int lines = Lines, depth = Width;
  MK_CONST bool along_k = true;
  using Layout = Panels<T, Lines, Width>;

  static MK_INLINE uint offset(uint line, uint k) { return Layout::offset(line, k); }
};

// The same memory, as what a step's weights add up: Part of the values at a time.
template <typename Tile, int Part>
struct Weighted {
  MK_CONST int lines = Part, depth = Tile::lines;
  MK_CONST bool along_k = false;

  static MK_INLINE uint offset(uint line, uint k) { return Tile::offset(k, line); }
};

template <typename C, int Number>
struct Side {
  using T = typename C::T;
  MK_CONST int size = Number == 0 ? C::key_size : C::value_size;
  MK_CONST int depth = (size + 15) / 16 * 16;
  MK_CONST int part = Number == 0 ? C::key_part : C::value_part;
  MK_CONST int width = C::piece > 0 ? C::piece : Number == 0 ? C::key_width : C::value_width;
  using Rows = HeadTile<T, C::rows, width>;
  using Columns = HeadTile<T, C::step, width>;
  using Summed = HeadTile<T, C::step, (C::piece > 0 ? part : width)>;
  using Scores = TileProduct<C, Rows, Columns, 1>;
  using Sums = TileProduct<C, Rows, Weighted<Summed, part>, 1>;
  using Packed = PackedLoader<C, Number, Columns, size>;
};

template <typename C>
struct Tiles {
  using T = typename C::T;
  using First = Side<C, 0>;
  using Second = Side<C, 1>;
  using Sums = typename Second::Sums;
  MK_CONST bool stays = C::piece == 0;
  MK_CONST int ahead = C::stages - 1 - C::lag;
  MK_CONST uint rows_size =
      First::Rows::Layout::size + (C::backward ? Second::Rows::Layout::size : 0);
  MK_CONST uint stage_size = First::Columns::Layout::size + Second::Columns::Layout::size;

  Schedule<C> schedule;
  typename Either<C::packed, typename First::Packed, int>::Type keys;
  typename Either<C::packed, typename Second::Packed, int>::Type values;
  Walk<1, true> walk;
  Step steps[ahead + 1];
  threadgroup T* memory;
  uint index, stage;

  MK_INLINE uint lane() const thread { return index % simd_lanes; }
  // Of the tile's rows, this thread has this one and the eighth after it.
  MK_INLINE uint row() const thread { return index / simd_lanes * 16 + fragment_row(lane()); }
  MK_INLINE Step step() const thread { return steps[0]; }
  MK_INLINE bool team_skips() const thread { return stays && !(steps[0].flags & kept_by_team); }
  static MK_INLINE auto as_weights(const thread typename First::Scores& scores) {
    return scores.as_operand();
  }

  static MK_INLINE void clear(thread Sums& sums) { sums.clear(); }

  MK_INLINE void start(threadgroup float* all_memory, Position position) thread {
    memory = reinterpret_cast<threadgroup T*>(all_memory);
    index = position.index;
    schedule.start(position);
    if constexpr (C::packed) {
      keys.start(schedule, index, 0);
      values.start(schedule, index, 0);
    }
    if constexpr (stays) {
      load_rows<0>(0, memory);
      if (C::backward) load_rows<1>(0, memory + First::Rows::Layout::size);
    }
    walk.start(schedule, lane());
    MK_UNROLL
    for (int i = 0; i < ahead; i++) steps[i + 1] = fetch(i);
    stage = C::stages - 1;
  }

  // Moves to the next step that any team keeps, and returns whether there is one.
  MK_INLINE bool next() thread {
    MK_UNROLL
    for (int i = 0; i < ahead; i++) steps[i] = steps[i + 1];
    stage = stage + 1 == C::stages ? 0 : stage + 1;
    if constexpr (ahead == 0) {
      barrier();
      steps[0] = fetch(0);
    }
    if constexpr (C::packed && ahead > 0) {
      wait_for_copies<ahead - 1>();
      barrier();
      if (steps[0].flags == 0) return false;
      keys.deliver(schedule, steps[0], stage, codes<0>(), columns<0>());
      values.deliver(schedule, steps[0], stage, codes<1>(), columns<1>());
    }
    share_copies<(ahead > 0 ? ahead - 1 : 0)>();
    if (steps[0].flags == 0) return false;
    if (ahead > 0) steps[ahead] = fetch((stage + ahead) % C::stages);
    return true;
  }

  // Starts the products of a side's rows with the step's columns.
  template <int Number>
  MK_INLINE void multiply(thread typename Side<C, Number>::Scores& scores) const thread {
    using S = Side<C, Number>;
    uint line = index / simd_lanes * 16;
    if constexpr (stays) {
      scores.template add<S::depth, true>(memory + Number * First::Rows::Layout::size,
                                          columns<Number>(), line, 0, lane());
    } else {
      threadgroup T* second = memory + S::Rows::Layout::size;
      scores.clear();
      MK_NO_UNROLL
      for (uint first = 0; first < S::size; first += S::width) {
        barrier();
        load_rows<Number>(first, memory);
        load_columns<Number, typename S::Columns>(steps[0], first, second);
        commit_copies();
        share_copies<0>();
        scores.template add<S::width>(memory, second, line, 0, lane());
      }
    }
  }

  // Starts to add a side's columns to each row's sums, with these weights. They are those of this
  // step, or with Lag, of the one before.
  template <int Number, int Lag = 0, typename Weights>
  MK_INLINE void add_weighted(thread typename Side<C, Number>::Sums& sums,
                              thread Weights& weights) const thread {
    using S = Side<C, Number>;
    if constexpr (stays) {
      sums.add_weighted(weights, columns<Number>(stage < Lag ? C::stages - 1 : stage - Lag),
                        schedule.part * S::part, lane());
    } else {
      barrier();
      load_columns<Number, typename S::Summed>(steps[0], schedule.part * S::part, memory);
      commit_copies();
      share_copies<0>();
      sums.add_weighted(weights, memory, 0, lane());
    }
  }

  // With C::rows_are_keys: the lse of the step's queries, and then their delta.
  MK_INLINE threadgroup float* statistics(uint of_stage) const thread {
    return reinterpret_cast<threadgroup float*>(memory) + C::tile_bytes / 4 +
           of_stage * 2 * C::step;
  }

  template <int Number>
  MK_INLINE threadgroup T* columns(uint of_stage) const thread {
    return memory + rows_size + (C::packed ? 0 : of_stage) * stage_size +
           Number * First::Columns::Layout::size;
  }
  template <int Number>
  MK_INLINE threadgroup T* columns() const thread {
    return columns<Number>(stage);
  }

  template <int Number>
  MK_INLINE threadgroup uint* codes() const thread {
    return reinterpret_cast<threadgroup uint*>(memory + rows_size + stage_size) +
           Number * First::Packed::Staging::size;
  }

  template <int Pending>
  static MK_INLINE void share_copies() {
    wait_for_copies<Pending>();
    First::Scores::share();
    barrier();
  }

  MK_INLINE Step fetch(uint to_stage) thread {
    Step step = schedule.next_step(walk, lane());
    if (step.flags != 0) {
      if constexpr (C::packed && ahead > 0) {
        keys.stage(schedule, step, to_stage, codes<0>());
        values.stage(schedule, step, to_stage, codes<1>());
      } else if constexpr (stays) {
        load_columns<0, typename First::Columns>(step, 0, columns<0>(to_stage));
        load_columns<1, typename Second::Columns>(step, 0, columns<1>(to_stage));
      }
      if constexpr (C::rows_are_keys) load_statistics(step, statistics(to_stage));
    }
    commit_copies();
    return step;
  }

  MK_INLINE void load_statistics(Step step, threadgroup float* to) const thread {
    const thread Arrays<C>& arrays = schedule.arrays;
    MK_UNROLL
    for (uint first = 0; first < 2 * C::step; first += C::threads) {
      uint i = first + index, query = step.first_column + i % C::step;
      if (i >= 2 * C::step) break;
      const device float* from = i < C::step
                                     ? arrays.lse + arrays.at(role_lse, step.head, query, 0)
                                     : arrays.delta + arrays.at(role_delta, step.head, query, 0);
      copy_words<1>(reinterpret_cast<const device uint*>(from), query < schedule.columns(),
                    reinterpret_cast<threadgroup uint*>(to + i));
    }
  }

  template <int Number>
  MK_INLINE void load_rows(uint first_value, threadgroup T* to) const thread {
    load<Number, C::rows_are_keys, C::packed_heads, typename Side<C, Number>::Rows>(
        schedule.first_head, schedule.first_row, schedule.rows(), first_value, to);
  }

  template <int Number, typename Tile>
  MK_INLINE void load_columns(Step step, uint first_value, threadgroup T* to) const thread {
    if constexpr (C::packed) {
      constexpr int width = stays ? Side<C, Number>::size : Tile::depth;
      PackedLoader<C, Number, Tile, width> loader;
      loader.start(schedule, index, first_value);
      loader.load(schedule, step, to);
    } else {
      load<Number, !C::rows_are_keys, 1, Tile>(step.head, step.first_column, schedule.columns(),
                                               first_value, to);
    }
  }

  // Lines from `end` on, and values past a head's size, are zeros.
  template <int Number, bool OfKeys, int Heads, typename Tile>
  MK_INLINE void load(uint head, uint first_line, uint end, uint first_value,
                      threadgroup T* to) const thread {
    using S = Side<C, Number>;
    constexpr Role role = Number == 0 ? (OfKeys ? role_k : role_q)
                          : OfKeys    ? role_v
                                      : role_cotangent;
    constexpr uint chunk = 16 / sizeof(T), per_line = (stays ? S::depth : Tile::depth) / chunk;
    constexpr uint chunks = Tile::lines * per_line;
    // Then a thread's chunks are all at one place in their lines, and so in one bank pattern.
    constexpr bool is_regular = C::threads % (8 * per_line) == 0;
    const thread Arrays<C>& arrays = schedule.arrays;
    const device T* start = Number == 0 ? arrays.q : arrays.cotangent;
    if constexpr (OfKeys) start = Number == 0 ? arrays.k : arrays.v;
    start += arrays.at(role, OfKeys ? schedule.key_head : head, 0, 0);
    uint own_line = index / per_line, own_value = index % per_line * chunk;
    MK_UNROLL
    for (uint first = 0; first < chunks; first += C::threads) {
      if (chunks % C::threads != 0 && first + index >= chunks) break;
      bool moves = C::threads % per_line != 0;
      uint line = moves ? (first + index) / per_line : own_line + first / per_line;
      uint value = moves ? (first + index) % per_line * chunk : own_value;
      threadgroup T* target =
          to + (is_regular ? Tile::offset(own_line, value) + Tile::offset(first / per_line, 0)
                           : Tile::offset(line, value));
      line += first_line;
      value += first_value;
      if (OfKeys && C::listed) line = schedule.key_of(line), end = arrays.header().keys;
      bool present = line < end && ((stays && S::size == S::depth) || value < S::size);
      if constexpr (C::aligned) {
        copy_chunk(as_base(start + value) + arrays.at(role, line % Heads, line / Heads, 0), present,
                   target);
      } else {
        copy_elements(start + arrays.at(role, line % Heads, line / Heads, value),
                      arrays.header().strides[role].column, present ? chunk : 0, target);
      }
    }
  }

  // Writes each row's sums of a side, times a factor.
  template <int Number, typename Out>
  MK_INLINE void store(const thread typename Side<C, Number>::Sums& sums, float factor, Role role,
                       device Out* out) const thread {
    using S = Side<C, Number>;
    // Two lanes trade pairs, so that a row's four lanes fill 32 bytes.
    constexpr int run = sizeof(Out) == 2 ? 4 : 2;
    uint column = fragment_column(lane()), second = run == 4 ? column / 2 % 2 : 0;
    uint first_value = schedule.part * S::part + column + 6 * second;
    MK_UNROLL
    for (int h = 0; h < 2; h++) {
      uint line = schedule.first_row + row() + 8 * h;
      uint head =
          C::rows_are_keys ? schedule.key_head : schedule.first_head + line % C::packed_heads;
      device Out* to =
          out + schedule.arrays.at(role, head, line / C::packed_heads, 0) + first_value;
      MK_UNROLL
      for (int j = 0; j < S::part / 8; j += run / 2) {
        float values[4];
        MK_UNROLL
        for (int e = 0; e < 2; e++) {
          float left = sums.sums[0][j][2 * h + e] * factor;
          float right = sums.sums[0][j + run / 4][2 * h + e] * factor;
          float traded = run == 4 ? shuffle_xor(second ? left : right, 1) : right;
          values[e] = second ? traded : left;
          values[2 + e] = second ? right : traded;
        }
        if (line < schedule.rows() &&
            (S::size == C::parts * S::part || first_value + 8 * j < S::size))
          store_wide<run>(values, to + 8 * j);
      }
    }
  }
};

}  // namespace attention
}  // namespace mk
