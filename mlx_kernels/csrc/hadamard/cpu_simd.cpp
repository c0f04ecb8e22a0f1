// The fast Walsh-Hadamard transform on the CPU. Each tile goes from memory to a buffer, through
// sweeps of butterflies in registers, and back.
#include "csrc/hadamard/sweeps.h"
#include "csrc/runtime/simd/rows.h"

namespace mk::MK_ISA {

namespace {

using hadamard::CpuPass;
using hadamard::Operand;

struct Tile {
  int64_t first_row, rows, first_column, columns;
};

int64_t tile_values(const CpuPass& pass) {
  return pass.tile_rows * pass.length * pass.tile_columns;
}

int64_t offset_of(const CpuPass& pass, const Operand& operand, int first, int rank, int64_t index) {
  int64_t offset = 0;
  for (int d = first; d < first + rank - 1; d++) {
    offset += index % pass.extents[d] * operand.strides[d];
    index /= pass.extents[d];
  }
  return rank == 0 ? 0 : offset + index * operand.strides[first + rank - 1];
}

// Calls move(offset in the operand, rows, offset in the buffer) to cover a tile. Each asks ahead
// for the next tile, which the processor would not foresee.
template <typename Move>
MK_INLINE void for_each_run(const CpuPass& pass, const Operand& operand, const Tile& tile,
                            Move move) {
  int64_t width = pass.tile_columns, run = pass.length / pass.order, values = pass.length * width;
  int64_t line = pass.interleave * run * width, next_run = run * operand.axis_stride;
  // With every column in the tile, and no gap after them, a run spans positions on the axis.
  bool merged = pass.column_rank == 0 || (pass.column_rank == 1 && pass.columns == width &&
                                          operand.axis_stride == width * operand.strides[0]);
  int64_t stride = pass.column_rank == 0 ? operand.axis_stride : operand.strides[0];
  int64_t next_row = pass.row_rank > 0 ? operand.strides[pass.column_rank] : 0;
  int64_t ahead = pass.columns > width ? width * stride : tile.rows * next_row;
  int64_t together = merged && pass.interleave == 1 && pass.row_rank == 1 ? tile.rows : 1;
  for (int64_t r = 0; r < tile.rows; r += together) {
    int64_t row = offset_of(pass, operand, pass.column_rank, pass.row_rank, tile.first_row + r);
    int64_t within = r & (pass.interleave - 1);
    int64_t slot = ((r - within) * pass.length + within * run) * width;
    if (merged) {
      move(row,
           pass.interleave == 1 ? Rows{values, stride, together, next_row, values, ahead}
                                : Rows{run * width, stride, pass.order, next_run, line, ahead},
           slot);
      continue;
    }
    for (int64_t c = 0, count; c < tile.columns; c += count) {
      int64_t column = tile.first_column + c;
      count = least(tile.columns - c, pass.extents[0] - column % pass.extents[0]);
      int64_t at = row + offset_of(pass, operand, 0, pass.column_rank, column);
      for (int j = 0; j < pass.order; j++) {
        move(at + j * next_run, Rows{count, stride, run, operand.axis_stride, width, ahead},
             slot + j * line + c);
      }
    }
  }
}

template <typename T>
void gather(const CpuPass& pass, const Operand& operand, const Tile& tile, T* buffer,
            int64_t count) {
  if (tile.rows * pass.length * tile.columns < count) memset(buffer, 0, count * sizeof(T));
  with_real_type(operand.element, operand.data, [&](const auto* data) {
    for_each_run(pass, operand, tile, [&](int64_t at, const Rows& rows, int64_t slot) {
      read_rows(data + at, rows, buffer + slot);
    });
  });
}

template <typename T>
void scatter(const CpuPass& pass, const Tile& tile, const T* buffer) {
  with_float_type<T>(pass.out.element, [&]<typename Out>(Out*) {
    for_each_run(pass, pass.out, tile, [&](int64_t at, const Rows& rows, int64_t slot) {
      write_rows(buffer + slot, rows, static_cast<Out*>(pass.out.data) + at);
    });
  });
}

template <typename T, typename Out>
void last_sweep(int radix, bool transposed, const T* from, Out* to, int64_t count, int64_t stride,
                Finish<T> finish, Prefetcher& ahead) {
  auto* function =
      radix == 12   ? sweep<12, false, true, T, Out>
      : radix == 20 ? (transposed ? sweep<20, true, true, T, Out> : sweep<20, false, true, T, Out>)
      : radix == 28 ? (transposed ? sweep<28, true, true, T, Out> : sweep<28, false, true, T, Out>)
                    : nullptr;
  with_radix(radix, [&](auto constant) { function = sweep<constant, false, true, T, Out>; });
  function(from, to, count, stride, finish, ahead);
}

template <typename T>
class Worker {
 public:
  Worker(const CpuPass& pass, void* scratch)
      : pass_(pass),
        buffer_(static_cast<T*>(scratch)),
        signs_(buffer_ + tile_values(pass)),
        work_(reinterpret_cast<Vec<T>*>(signs_ + tile_values(pass))) {
    choose_steps();
  }

  void transform(const Tile& tile) {
    int64_t rows = (tile.rows + pass_.interleave - 1) & -pass_.interleave;
    int64_t row_values = pass_.length * pass_.tile_columns;
    int64_t count = (rows * row_values + lanes<T> - 1) & -lanes<T>;
    // A tile that is one run of memory, in the buffer's order, needs no copy in or out.
    bool one_run = pass_.columns == pass_.tile_columns;
    bool direct_out = one_run && pass_.interleave == 1 && count == tile.rows * row_values;
    bool direct_in = direct_out && pass_.in_is_dense && pass_.in.element >= Element::f16;
    int64_t offset = tile.first_row * row_values;
    if (pass_.signs_before || pass_.signs_after) fetch_signs(tile, count);
    if (!direct_in) gather(pass_, pass_.in, tile, buffer_, count);

    with_float_type<T>(direct_in ? pass_.in.element : Element::f32, [&]<typename In>(In*) {
      const In* from =
          direct_in ? static_cast<In*>(pass_.in.data) + offset : reinterpret_cast<In*>(buffer_);
      ahead_ = {};
      if (direct_in && pass_.in.element == pass_.out.element &&
          tile.first_row + 2 * tile.rows <= pass_.rows) {
        ahead_ = {reinterpret_cast<const char*>(from + count),
                  reinterpret_cast<char*>(static_cast<In*>(pass_.out.data) + offset + count),
                  int64_t(count * sizeof(In)), int64_t(lanes<T> * sizeof(In) / (steps_ + 1) + 1)};
      }
      butterflies(from, 0, count, steps_ - 1);
    });
    if (pass_.order > 28)
      table_sweep(buffer_, count, last_.stride, pass_.order, pass_.lookup, work_);

    Finish<T> finish = {T(pass_.scale), pass_.signs_after ? signs_ : nullptr};
    with_float_type<T>(direct_out ? pass_.out.element : Element::f32, [&]<typename Out>(Out*) {
      Out* to =
          direct_out ? static_cast<Out*>(pass_.out.data) + offset : reinterpret_cast<Out*>(buffer_);
      last_sweep(last_.radix, pass_.transposed, buffer_, to, count, last_.stride, finish, ahead_);
    });
    if (!direct_out) scatter(pass_, tile, buffer_);
  }

 private:
  struct Step {
    int radix;
    int64_t stride;
  };

  // A power of two keeps its last butterflies for the last sweep, where a small H_m would be.
  void choose_steps() {
    int64_t width = pass_.tile_columns, span = pass_.length / pass_.order * width;
    lane_masks_ = (span - 1) & -width & (lanes<T> - 1);
    int64_t stride = width > lanes<T> ? width : lanes<T>;
    auto radix_left = [&] {
      return span > stride ? int(least<int64_t>(span / stride, max_radix)) : 1;
    };
    do {
      int radix = steps_ == 0 && width > lanes<T> ? 1 : radix_left();
      step_[steps_++] = {radix, stride};
      stride *= radix;
    } while (span > stride * (pass_.order == 1 ? max_radix : 1));
    if (pass_.order > 1) {
      last_ = {hadamard::is_small_order(pass_.order) ? pass_.order : 1, span * pass_.interleave};
    } else {
      last_ = {radix_left(), span > stride ? stride : lanes<T>};
    }
  }

  // Steps 0 to `step`, depth first, so that the early ones find their values in the nearest cache.
  template <typename In>
  void butterflies(const In* from, int64_t first, int64_t count, int step) {
    int radix = step_[step].radix;
    int64_t stride = step_[step].stride;
    T* values = buffer_ + first;
    if (step == 0) {
      const T* signs = pass_.signs_before ? signs_ + first : nullptr;
      if (static_cast<const void*>(from) == buffer_ && radix == 1 && !signs && !lane_masks_) return;
      return with_radix(radix, [&](auto constant) {
        open_sweep<constant>(from + first, signs, values, count, lane_masks_, ahead_);
      });
    }
    int64_t block = radix * stride > 2048 ? radix * stride : 2048;
    for (int64_t at = 0; at < count; at += block) {
      int64_t size = least(block, count - at);
      butterflies(from, first + at, size, step - 1);
      with_radix(radix, [&](auto constant) {
        sweep<constant, false, false>(values + at, values + at, size, stride, Finish<T>{}, ahead_);
      });
    }
  }

  // Only the last tile of a pass has fewer rows, so an earlier one's signs cover it.
  void fetch_signs(const Tile& tile, int64_t count) {
    if (pass_.rows_share_signs && signs_column_ == tile.first_column) return;
    gather(pass_, pass_.signs, tile, signs_, count);
    signs_column_ = tile.first_column;
  }

  const CpuPass& pass_;
  T* buffer_;
  T* signs_;
  Vec<T>* work_;
  int64_t signs_column_ = -1;
  Step step_[8], last_;
  int steps_ = 0, lane_masks_;
  Prefetcher ahead_;
};

size_t scratch_bytes(const CpuPass& pass) {
  size_t value_bytes = pass.out.element == Element::f64 ? 8 : 4;
  return 2 * tile_values(pass) * value_bytes +
         (16 * hadamard::table_groups + pass.order) * vector_bytes;
}

template <typename T>
void transform_as(const CpuPass& pass, int64_t begin, int64_t end, void* scratch) {
  Worker<T> worker(pass, scratch);
  int64_t column_tiles = (pass.columns + pass.tile_columns - 1) / pass.tile_columns;
  for (int64_t index = begin; index < end; index++) {
    int64_t row = index / column_tiles * pass.tile_rows;
    int64_t column = index % column_tiles * pass.tile_columns;
    worker.transform({row, least(pass.tile_rows, pass.rows - row), column,
                      least(pass.tile_columns, pass.columns - column)});
  }
}

void transform_tiles(const CpuPass& pass, int64_t begin, int64_t end, void* scratch) {
  (pass.out.element == Element::f64 ? transform_as<double> : transform_as<float>)(pass, begin, end,
                                                                                  scratch);
}

}  // namespace

extern const hadamard::CpuKernel hadamard_kernel = {scratch_bytes, transform_tiles};

}  // namespace mk::MK_ISA
