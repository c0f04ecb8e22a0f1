// The CPU's masked matrix-vector product. The matrix is read once, where it lies.
#include "csrc/matmul/gemv/short_lines.h"
#include "csrc/matmul/gemv/staged_tile.h"

namespace mk::MK_ISA {

namespace {

// A float32 sum of many like terms stops growing, so long products are summed in slabs of k.
constexpr int row_slab_shift = 16, slab_columns = 1024;

// Sizes in elements. Rows of x and y have room for one more vector.
struct Layout {
  int64_t x_pitch, y_pitch, run_capacity;

  explicit Layout(const CpuProduct& p)
      : x_pitch((p.k + 31) & -16),
        y_pitch(p.task_rows + 16),
        run_capacity((p.along_k ? p.k >> least(p.k_shift, row_slab_shift) : p.task_rows) + 1) {}
};

template <typename T, typename Stored>
class GemvWorker {
 public:
  static size_t scratch_bytes(const CpuProduct& p) {
    Layout layout(p);
    return (p.task_columns * (layout.x_pitch + 2 * layout.y_pitch)) * sizeof(T) +
           2 * layout.run_capacity * sizeof(Run<T>) + (p.along_k ? 0 : p.k + 1) * sizeof(int32_t);
  }

  GemvWorker(const CpuProduct& p, void* scratch) : p_(p), layout_(p), x_(static_cast<T*>(scratch)) {
    y_ = x_ + p.task_columns * layout_.x_pitch;
    earlier_ = y_ + p.task_columns * layout_.y_pitch;
    wanted_ = reinterpret_cast<Run<T>*>(earlier_ + p.task_columns * layout_.y_pitch);
    runs_ = wanted_ + layout_.run_capacity;
    columns_ = reinterpret_cast<int32_t*>(runs_ + layout_.run_capacity);
  }

  void run(const Task& task, bool same_vectors) {
    Operands<T> operands(p_, task.batch);
    vectors_ = task.end_column - task.first_column;
    memset(y_, 0, vectors_ * layout_.y_pitch * sizeof(T));
    columns_added_ = 0;
    for (int64_t term = 0; term < p_.terms; term++) {
      Operands<T> one = operands.term(term);
      if (!one.exists()) continue;
      if (!same_vectors || p_.terms > 1) load_vectors(one, task);
      if (p_.walk == GemvWalk::short_lines) add_short_lines(one, task);
      if (p_.walk == GemvWalk::staged) add_staged(one, task);
      if (p_.walk == GemvWalk::kept_runs)
        p_.along_k ? add_rows(one, task) : add_kept_columns(one, task);
    }
    for (int64_t i = 0; columns_added_ >= slab_columns && i < vectors_ * layout_.y_pitch; i++)
      y_[i] += earlier_[i];
    with_float_type<T>(p_.elements[role_out],
                       [&]<typename Out>(Out*) { write<Out>(operands, task); });
  }

 private:
  static void append(Run<T>* runs, int64_t& count, Run<T> run) {
    if (count > 0 && runs[count - 1].end == run.start && runs[count - 1].scale == run.scale &&
        run.start % (1 << row_slab_shift) != 0) {
      runs[count - 1].end = run.end;
    } else {
      runs[count++] = run;
    }
  }

  // Fills x, masked and thresholded, and lists what any vector needs of k.
  void load_vectors(const Operands<T>& operands, const Task& task) {
    for (int v = 0; v < vectors_; v++) {
      int64_t column = task.first_column + v;
      T* x = x_ + v * layout_.x_pitch;
      read_run(operands.template at<Stored>(role_b, 0, column), p_.strides[role_b].row, p_.k, x);
      for (int64_t i = 0; p_.has_threshold && i < p_.k; i++) {
        x[i] = __builtin_fabs(x[i]) <= operands.threshold(i, column) ? 0 : x[i];
      }
    }
    wanted_count_ = column_count_ = 0;
    int shift = p_.data[role_rhs_mask] ? p_.k_shift : 30;
    for (int64_t start = 0, end; start < p_.k; start = end) {
      end = block_end(start, shift, p_.k);
      bool kept = false;
      for (int v = 0; v < vectors_; v++) {
        T scale = operands.rhs_scale(start, task.first_column + v);
        T* x = x_ + v * layout_.x_pitch;
        for (int64_t i = start; scale != 1 && i < end; i++) x[i] = scale == 0 ? 0 : x[i] * scale;
        kept |= scale != 0;
      }
      if (kept && p_.walk == GemvWalk::kept_runs)
        p_.along_k ? want_run(start, end) : want_columns(start, end);
    }
  }

  void want_run(int64_t start, int64_t end) { append(wanted_, wanted_count_, {start, end, 1}); }

  void want_columns(int64_t start, int64_t end) {
    for (int64_t i = start; i < end; i++) {
      bool kept = !p_.has_threshold;
      for (int v = 0; v < vectors_; v++) kept |= x_[v * layout_.x_pitch + i] != 0;
      columns_[column_count_] = i;
      column_count_ += kept;
    }
  }

  bool is_wanted(const Operands<T>& operands, const Task& task, int64_t row) const {
    bool wanted = false;
    for (int64_t column = task.first_column; column < task.end_column; column++)
      wanted |= operands.out_scale(row, column) != 0;
    return wanted;
  }

  // Row-major: the rows of one mask block share their runs.
  void add_rows(const Operands<T>& operands, const Task& task) {
    bool masked_rows = p_.data[role_lhs_mask] && p_.strides[role_lhs_mask].row != 0;
    for (int64_t first = task.first_row, end; first < task.end_row; first = end) {
      end = block_end(first, masked_rows ? p_.m_shift : 30, task.end_row);
      int32_t rows[max_row_rows], count = 0;
      for (int64_t row = first; row < end; row++) {
        rows[count] = row;
        count += is_wanted(operands, task, row);
      }
      if (count == 0) continue;
      int64_t run_count = 0;
      for (const Run<T>* run = wanted_; run < wanted_ + wanted_count_; run++) {
        for (int64_t start = run->start, stop; start < run->end; start = stop) {
          stop = block_end(start, least(p_.data[role_lhs_mask] ? p_.k_shift : 30, row_slab_shift),
                           run->end);
          if (T scale = operands.lhs_scale(first, start); scale != 0)
            append(runs_, run_count, {start, stop, scale});
        }
      }
      for (int at = 0; at < count; at += line_count) {
        Lines<Stored> lines(p_.strides[role_a].column);
        for (int i = 0; i < line_count; i++) {
          lines.now[i] = operands.template at<Stored>(role_a, rows[least(at + i, count - 1)], 0);
          int next = at + line_count + i;
          bool rows_go_on = next >= count && !masked_rows && !p_.data[role_out_mask];
          lines.next[i] =
              rows_go_on ? lines.now[i] + line_count * p_.strides[role_a].row
                         : operands.template at<Stored>(role_a, rows[least(next, count - 1)], 0);
          if (rows[least(at + i, count - 1)] + line_count >= p_.m) lines.stay(i);
        }
        for (int64_t run = 0, stop = 0; run < run_count; run = stop) {
          int64_t slab_end = block_end(runs_[run].start, row_slab_shift, p_.k);
          while (stop < run_count && runs_[stop].start < slab_end) stop++;
          T sums[8][line_count];
          dot(lines, runs_ + run, stop - run, 0, sums);
          for (int i = 0; i < least(line_count, count - at); i++) {
            for (int v = 0; v < vectors_; v++)
              y_[v * layout_.y_pitch + rows[at + i] - task.first_row] += sums[v][i];
          }
        }
      }
    }
  }

  template <typename From>
  void dot(const Lines<From>& lines, const Run<T>* runs, int64_t run_count, int64_t first_depth,
           T (*sums)[line_count]) {
    constexpr int most = vector_group;
    for (int v = 0, together; v < vectors_; v += together) {
      together = vectors_ - v >= most ? most : 1;
      auto* function =
          p_.has_threshold
              ? (together > 1 ? dot_rows<most, true, T, From> : dot_rows<1, true, T, From>)
              : (together > 1 ? dot_rows<most, false, T, From> : dot_rows<1, false, T, From>);
      function(lines, runs, run_count, x_ + v * layout_.x_pitch + first_depth, layout_.x_pitch,
               sums + v);
    }
  }

  // Column-major: the columns of one mask block share their runs, which count from the task's first
  // row.
  void add_kept_columns(const Operands<T>& operands, const Task& task) {
    bool masked_columns = p_.data[role_lhs_mask] && p_.strides[role_lhs_mask].column != 0;
    for (int64_t first = 0, end; first < column_count_; first = end) {
      int64_t limit = block_end(columns_[first], masked_columns ? p_.k_shift : 30, p_.k);
      for (end = first; end < column_count_ && columns_[end] < limit;) end++;
      int64_t run_count = 0;
      for (int64_t row = task.first_row, stop; row < task.end_row; row = stop) {
        stop = block_end(row, p_.m_shift, task.end_row);
        T scale = operands.lhs_scale(row, columns_[first]);
        if (scale != 0 && is_wanted(operands, task, row))
          append(runs_, run_count, {row - task.first_row, stop - task.first_row, scale});
      }
      for (int64_t at = first; at < end && run_count > 0; at += line_count) {
        for (int v = 0, together; v < vectors_; v += together) {
          together = vectors_ - v >= vector_group && !p_.has_threshold ? vector_group : 1;
          add_four_columns(operands, task, at, end, v, together, run_count);
        }
        count_step();
      }
    }
  }

  // Each sum has got another term, or one for each of four columns.
  void count_step() {
    if ((columns_added_ += line_count) % slab_columns != 0) return;
    for (int64_t i = 0; i < vectors_ * layout_.y_pitch; i++) {
      earlier_[i] = columns_added_ == slab_columns ? y_[i] : earlier_[i] + y_[i];
      y_[i] = 0;
    }
  }

  void add_four_columns(const Operands<T>& operands, const Task& task, int64_t at, int64_t end,
                        int first_vector, int vectors, int64_t run_count) {
    static Stored zeros[max_column_rows];
    Lines<Stored> lines(p_.strides[role_a].row);
    T factors[vector_group][line_count];
    for (int i = 0; i < line_count; i++) {
      int64_t column = columns_[least(at + i, end - 1)];
      for (int v = 0; v < vectors; v++)
        factors[v][i] = at + i < end ? x_[(first_vector + v) * layout_.x_pitch + column] : 0;
      lines.now[i] = operands.template at<Stored>(role_a, task.first_row, column);
      lines.next[i] = operands.template at<Stored>(role_a, task.first_row,
                                                   columns_[least(at + line_count + i, end - 1)]);
      if (at + line_count + i >= column_count_) lines.stay(i);
      // A missing or dropped column must add nothing, even if the matrix holds NaN.
      if (at + i >= end || (p_.has_threshold && factors[0][i] == 0)) {
        lines.now[i] = zeros;
        lines.strides[i] = 1;
      }
    }
    auto* add = vectors > 1 ? add_columns<vector_group, T, Stored> : add_columns<1, T, Stored>;
    add(lines, runs_, run_count, factors, y_ + first_vector * layout_.y_pitch, layout_.y_pitch);
  }

  void add_short_lines(const Operands<T>& operands, const Task& task) {
    int64_t together = ceil_div(2048, p_.m);
    auto [row_stride, column_stride] = p_.strides[role_a];
    int rows = task.end_row - task.first_row;
    for (int64_t depth = 0; depth < p_.k; depth += p_.along_k ? p_.k : together) {
      const Stored* from = operands.template at<Stored>(role_a, task.first_row, depth);
      for (int v = 0; v < vectors_; v++) {
        T *x = x_ + v * layout_.x_pitch + depth, *y = y_ + v * layout_.y_pitch;
        p_.along_k ? add_short_rows(from, row_stride, rows, p_.k, x, y)
                   : add_short_columns(from, column_stride, least<int64_t>(together, p_.k - depth),
                                       rows, x, y);
      }
      count_step();
    }
  }

  void add_staged(const Operands<T>& operands, const Task& task) {
    StagedTile<T, Stored> tile(p_);
    int64_t first_line = p_.along_k ? task.first_row : 0,
            end_line = p_.along_k ? task.end_row : p_.k;
    int64_t first_place = p_.along_k ? 0 : task.first_row,
            end_place = p_.along_k ? p_.k : task.end_row;
    for (int64_t line = first_line; line < end_line; line += line_count) {
      int count = least<int64_t>(line_count, end_line - line);
      for (int64_t place = first_place; place < end_place; place += tile.length) {
        Run<T> run = {0, least<int64_t>(tile.length, end_place - place), 1};
        Lines<T> lines = tile.read(operands, line, count, place, run.end);
        p_.along_k ? add_staged_rows(lines, count, run, line - first_line, place)
                   : add_staged_columns(lines, count, run, place - first_place, line);
        count_step();
      }
    }
  }

  void add_staged_rows(const Lines<T>& rows, int count, Run<T> run, int64_t row, int64_t depth) {
    T sums[8][line_count];
    dot(rows, &run, 1, depth, sums);
    for (int v = 0; v < vectors_; v++) {
      for (int i = 0; i < count; i++) y_[v * layout_.y_pitch + row + i] += sums[v][i];
    }
  }

  void add_staged_columns(const Lines<T>& lines, int count, Run<T> run, int64_t row,
                          int64_t depth) {
    for (int v = 0; v < vectors_; v++) {
      T factors[1][line_count] = {};
      Lines<T> columns = lines;
      for (int i = 0; i < count; i++) {
        factors[0][i] = x_[v * layout_.x_pitch + depth + i];
        if (p_.has_threshold && factors[0][i] == 0) columns.now[i] = StagedTile<T, Stored>::zeros;
      }
      add_columns<1>(columns, &run, 1, factors, y_ + v * layout_.y_pitch + row, layout_.y_pitch);
    }
  }

  template <typename Out>
  void write(const Operands<T>& operands, const Task& task) {
    int64_t stride = p_.strides[role_out].row, rows = task.end_row - task.first_row;
    for (int v = 0; v < vectors_; v++) {
      T* y = y_ + v * layout_.y_pitch;
      for (int64_t row = task.first_row, end; p_.data[role_out_mask] && row < task.end_row;
           row = end) {
        end = block_end(row, p_.m_shift, task.end_row);
        T scale = operands.out_scale(row, task.first_column + v);
        for (int64_t i = row - task.first_row; i < end - task.first_row; i++)
          y[i] = scale == 0 ? T(p_.fill) : y[i] * scale;
      }
      write_run(y, rows, operands.template at<Out>(role_out, task.first_row, task.first_column + v),
                stride);
    }
  }

  const CpuProduct& p_;
  Layout layout_;
  T *x_, *y_;
  T* earlier_;  // the sums of the slabs before the one in y_
  Run<T>*wanted_, *runs_;
  int32_t* columns_;
  int64_t wanted_count_, column_count_, columns_added_;
  int vectors_;
};

size_t scratch_bytes(const CpuProduct& p) {
  return (p.element == Element::f64 ? GemvWorker<double, double>::scratch_bytes
                                    : GemvWorker<float, float>::scratch_bytes)(p);
}

}  // namespace

extern const CpuKernel gemv_kernel = {scratch_bytes, run_workers<GemvWorker>};

}  // namespace mk::MK_ISA
