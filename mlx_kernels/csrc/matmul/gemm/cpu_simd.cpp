// The CPU's masked product: a GEMM on packed panels, as in Goto and van de Geijn, "Anatomy of
// high-performance matrix multiplication" (2008). For each band of rows and each run along k, it
// multiplies the strips of columns that the masks keep.
#include "csrc/matmul/cpu_operands.h"
#include "csrc/matmul/gemm/integer_panels.h"

namespace mk::MK_ISA {

namespace {

constexpr int max_band = 64;

bool takes_integers(const CpuProduct& p) {
  return vector_bytes == 32 && p.format && p.format.coding == quantized::affine &&
         p.quantized_along_k && p.element != Element::f32;
}

// Sizes in words of the working type.
struct Layout {
  bool integers;
  int64_t run, runs, panel_size, pitch, run_size;

  Layout(const CpuProduct& p, int values) : integers(takes_integers(p)), values_(values) {
    run = least<int64_t>(int64_t(1) << p.k_shift, integers ? p.format.group : group_words * values);
    run = least(run, (p.k + 16) & -16);
    runs = ceil_div(p.k, run);
    panel_size = words(run) * panel_lines;
    // Not a power of two, or a strip's rows would share cache sets.
    pitch = p.task_columns + panel_lines;
    run_size = p.task_columns / panel_lines * panel_size;
  }

  int words(int depth) const {
    return integers ? depth / 2 + factor_words : ceil_div(depth, values_);
  }
  int64_t packed_a() const { return max_band * pitch; }
  int64_t packed_b() const { return packed_a() + max_band / panel_lines * a_panel_size; }
  int64_t flags(const CpuProduct& p) const { return packed_b() + p.terms * runs * run_size; }

 private:
  int values_;
};

template <typename T, typename Stored>
class GemmWorker {
 public:
  GemmWorker(const CpuProduct& p, void* scratch)
      : p_(p),
        layout_(p, values),
        totals_(static_cast<T*>(scratch)),
        is_packed_(reinterpret_cast<bool*>(totals_ + layout_.flags(p))),
        strip_(vector_bytes == 64 && p.n_shift > 4 ? 2 * panel_lines : panel_lines) {}

  void run(const Task& task, bool same_columns) {
    if (!same_columns) memset(is_packed_, 0, p_.terms * layout_.runs);
    Operands<T> operands(p_, task.batch);
    if (!same_columns && p_.terms == 1 && p_.k > 0) look_ahead(operands.term(0), task);
    for (int64_t row = task.first_row, end; row < task.end_row; row = end) {
      end = block_end(row, p_.m_shift, least(row + max_band, task.end_row));
      int strips = 0;
      for (int64_t column = task.first_column; column < task.end_column; column += strip_) {
        if (operands.out_scale(row, column) == 0) continue;
        kept_[strips++] = column;
        for (int i = 0; i < ((end - row + 15) & -16); i++)
          memset(total(task, i, column), 0, strip_ * sizeof(T));
      }
      for (int64_t term = 0; term < p_.terms && strips > 0; term++) {
        Operands<T> one = operands.term(term);
        for (int64_t run = 0; run < layout_.runs && one.exists(); run++)
          add_run(one, task, row, end - row, term, run, strips);
      }
      multiply_group(task, end - row, strips);
      with_float_type<T>(p_.elements[role_out],
                         [&]<typename Out>(Out*) { write<Out>(operands, task, row, end); });
    }
  }

 private:
  static constexpr int values = word_values<Stored>;
  static constexpr bool may_take_integers = vector_bytes == 32 && is_half<Stored>;

  T* total(const Task& task, int64_t row, int64_t column) {
    return totals_ + row * layout_.pitch + column - task.first_column;
  }

  // Packs a kept run, and adds it to the group of each strip that needs it.
  void add_run(const Operands<T>& operands, const Task& task, int64_t row, int rows, int64_t term,
               int64_t run, int strips) {
    int64_t start = run * layout_.run;
    int depth = least(layout_.run, p_.k - start), words = layout_.words(depth);
    T lhs = operands.lhs_scale(row, start);
    if (lhs == 0) return;
    if (words_ + words > group_words || runs_ == max_runs) multiply_group(task, rows, strips);

    T* a = totals_ + layout_.packed_a() + words_ * panel_lines;
    T* b = totals_ + layout_.packed_b() + (term * layout_.runs + run) * layout_.run_size;
    bool needed = false;
    for (int s = 0; s < strips; s++) {
      T rhs = operands.rhs_scale(start, kept_[s]);
      if (rhs == 0) continue;
      const T* panel = b + (kept_[s] - task.first_column) / panel_lines * layout_.panel_size;
      segments_[s][segment_counts_[s]++] = {a, panel, words, lhs * rhs};
      needed = true;
    }
    // Counted even if no strip needs it: where sums are cut must not depend on the task's width.
    words_ += words;
    runs_++;
    if (!needed) return;
    pack_rows(operands.template at<Stored>(role_a, row, start), rows, depth, a);
    bool& is_packed = is_packed_[term * layout_.runs + run];
    if (!is_packed) pack_columns(operands, task, start, depth, b);
    is_packed = true;
  }

  void multiply_group(const Task& task, int rows, int strips) {
    for (int s = 0; s < strips; s++) {
      if (segment_counts_[s] == 0) continue;
      auto* multiply = multiply_strip<FloatBlock<values, 1, T>, T>;
      if constexpr (may_take_integers) {
        if (layout_.integers) multiply = multiply_strip<IntegerBlock, T>;
      }
      if constexpr (vector_bytes == 64) {
        if (strip_ > panel_lines && kept_[s] + panel_lines < task.end_column)
          multiply = multiply_strip<FloatBlock<values, 2, T>, T>;
      }
      int64_t next =
          (kept_[least(s + 1, strips - 1)] - kept_[s]) / panel_lines * layout_.panel_size;
      multiply(segments_[s], segment_counts_[s], layout_.panel_size, next, rows,
               total(task, 0, kept_[s]), layout_.pitch, lookahead_);
      segment_counts_[s] = 0;
    }
    words_ = runs_ = 0;
  }

  void pack_rows(const Stored* from, int rows, int depth, T* to) const {
    auto [row_stride, stride] = p_.strides[role_a];
    if constexpr (may_take_integers) {
      if (layout_.integers) return pack_integer_rows(from, row_stride, stride, rows, depth, to);
    }
    pack(from, row_stride, stride, rows, depth, to, a_panel_size);
  }

  // Calls visit(first, end) for the columns that b's mask keeps at a depth.
  template <typename Visit>
  void for_kept_columns(const Operands<T>& operands, int64_t first, int64_t limit, int64_t depth,
                        Visit visit) const {
    int shift = p_.data[role_rhs_mask] ? p_.n_shift : 30;
    for (int64_t column = first, end; column < limit; column = end) {
      end = block_end(column, shift, limit);
      if (operands.rhs_scale(depth, column) != 0) visit(column, end);
    }
  }

  // From the task's second group of runs to the next task's first.
  void look_ahead(const Operands<T>& operands, const Task& task) {
    lookahead_.clear();
    auto [k_stride, stride] = p_.strides[role_b];
    if (p_.format || !operands.exists() || (k_stride != 1 && stride != 1)) return;
    int64_t lead = least(group_words / layout_.words(layout_.run), max_runs);
    for (int64_t run = lead; run < layout_.runs + lead; run++) {
      int64_t start = run % layout_.runs * layout_.run,
              first = task.first_column + run / layout_.runs * p_.task_columns;
      int depth = least(layout_.run, p_.k - start);
      for_kept_columns(
          operands, first, least(first + p_.task_columns, p_.n), start,
          [&](int64_t column, int64_t end) {
            int columns = end - column, size = sizeof(Stored);
            auto* corner =
                reinterpret_cast<const char*>(operands.template at<Stored>(role_b, start, column));
            lookahead_.add(k_stride == 1
                               ? Lookahead::Block{corner, stride * size, columns, depth * size}
                               : Lookahead::Block{corner, k_stride * size, depth, columns * size});
          });
    }
  }

  void pack_columns(const Operands<T>& operands, const Task& task, int64_t start, int depth,
                    T* to) {
    for_kept_columns(
        operands, task.first_column, task.end_column, start, [&](int64_t column, int64_t end) {
          T* panels = to + (column - task.first_column) / panel_lines * layout_.panel_size;
          if constexpr (std::is_same_v<T, float>) {
            if (may_take_integers && layout_.integers) {
              return pack_integer_columns(operands.quantized_rows(role_b), column, end - column,
                                          start, depth, panels, layout_.panel_size);
            }
            if (p_.format) {
              return pack_quantized<values>(operands.quantized_rows(role_b), p_.quantized_along_k,
                                            column, end - column, start, depth, panels,
                                            layout_.panel_size);
            }
          }
          pack(operands.template at<Stored>(role_b, start, column), p_.strides[role_b].column,
               p_.strides[role_b].row, end - column, depth, panels, layout_.panel_size);
        });
  }

  template <typename Out>
  void write(const Operands<T>& operands, const Task& task, int64_t first_row, int64_t end_row) {
    T scales[max_strips];
    int count = task.end_column - task.first_column;
    for (int i = 0; i < count; i += panel_lines)
      scales[i / panel_lines] = operands.out_scale(first_row, task.first_column + i);
    for (int64_t row = first_row; row < end_row; row++) {
      Out* to = operands.template at<Out>(role_out, row, task.first_column);
      const T* from = total(task, row - first_row, task.first_column);
      for (int i = 0; i < count; i += lanes<T>) {
        __builtin_prefetch(to + 2 * p_.strides[role_out].row + i);
        T scale = scales[i / panel_lines];
        Vec<T> value = scale == 0 ? splat(T(p_.fill)) : load(from + i) * scale;
        if (i + lanes<T> <= count) {
          store(to + i, value);
        } else {
          store_part(to + i, value, count - i);
        }
      }
    }
  }

  static constexpr int max_strips = 512 / panel_lines, max_runs = 16;

  const CpuProduct& p_;
  Layout layout_;
  T* totals_;
  bool* is_packed_;
  int strip_;
  int64_t kept_[max_strips];
  Segment<T> segments_[max_strips][max_runs];
  int segment_counts_[max_strips] = {};
  int words_ = 0, runs_ = 0;
  Lookahead lookahead_;
};

size_t scratch_bytes(const CpuProduct& p) {
  size_t bytes;
  with_product_types(p.element, [&]<typename T, typename Stored>(T*, Stored*) {
    Layout layout(p, word_values<Stored>);
    bytes = layout.flags(p) * sizeof(T) + p.terms * layout.runs;
  });
  return bytes;
}

}  // namespace

extern const CpuKernel gemm_kernel = {scratch_bytes, run_workers<GemmWorker>};

}  // namespace mk::MK_ISA
