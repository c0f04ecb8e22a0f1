// The CPU's product of a quantized matrix and a few vectors. The matrix is read once, where it
// lies.
#include "csrc/matmul/cpu_operands.h"

namespace mk::MK_ISA {

namespace {

// Sizes in floats.
struct QuantizedLayout {
  int64_t x_pitch, arranged_pitch, y_pitch, work, stretches;

  explicit QuantizedLayout(const CpuProduct& p)
      : x_pitch((p.k + 527) & -16),
        arranged_pitch(p.along_k ? arranged_size(p.k) : 0),
        y_pitch(p.task_rows + 16),
        work(p.along_k ? dot_scratch_size(p.k) : 0),
        stretches(p.k / 32 + 2) {}

  int64_t floats(const CpuProduct& p) const {
    return (p.task_columns * (x_pitch + arranged_pitch + y_pitch) + work + 15) & -16;
  }
};

class QuantizedWorker {
 public:
  QuantizedWorker(const CpuProduct& p, void* scratch)
      : p_(p), layout_(p), x_(static_cast<float*>(scratch)) {
    y_ = x_ + p.task_columns * layout_.x_pitch;
    arranged_ = y_ + p.task_columns * layout_.y_pitch;
    work_ = arranged_ + p.task_columns * layout_.arranged_pitch;
    stretches_ = reinterpret_cast<Stretch*>(x_ + layout_.floats(p));
  }

  void run(const Task& task, bool same_vectors) {
    Operands<float> operands(p_, task.batch);
    vectors_ = task.end_column - task.first_column;
    memset(y_, 0, vectors_ * layout_.y_pitch * sizeof(float));
    for (int64_t term = 0; term < p_.terms; term++) {
      Operands<float> one = operands.term(term);
      if (!one.exists() || p_.k == 0) continue;
      if (!same_vectors || p_.terms > 1) load_vectors(one, task);
      p_.along_k ? add_rows(one, task) : add_columns(one, task);
    }
    with_float_type<float>(p_.elements[role_out], [&]<typename Out>(Out*) {
      for (int v = 0; v < vectors_; v++) {
        write_run(y_ + v * layout_.y_pitch, task.end_row - task.first_row,
                  operands.at<Out>(role_out, task.first_row, task.first_column + v),
                  p_.strides[role_out].row);
      }
    });
  }

 private:
  void load_vectors(const Operands<float>& operands, const Task& task) {
    for (int v = 0; v < vectors_; v++) {
      float* x = x_ + v * layout_.x_pitch;
      with_float_type<float>(p_.element, [&]<typename Stored>(Stored*) {
        read_run(operands.at<Stored>(role_b, 0, task.first_column + v), p_.strides[role_b].row,
                 p_.k, x);
      });
      if (!p_.along_k) continue;
      memset(x + p_.k, 0, (layout_.x_pitch - p_.k) * sizeof(float));
      arrange_vector(p_.format, p_.element != Element::f32, x, p_.k,
                     arranged_ + v * layout_.arranged_pitch);
    }
  }

  // The rows of one mask block share their stretches.
  void add_rows(const Operands<float>& operands, const Task& task) {
    QuantizedRows rows = operands.quantized_rows(role_a);
    for (int64_t first = task.first_row, end; first < task.end_row; first = end) {
      end = block_end(first, p_.m_shift, task.end_row);
      int64_t count = 0;
      for (int64_t start = 0, stop; start < p_.k; start = stop) {
        stop = block_end(start, p_.k_shift, p_.k);
        if (operands.lhs_scale(first, start) == 0) continue;
        if (count == 0 || stretches_[count - 1].end < start) stretches_[count++].start = start;
        stretches_[count - 1].end = stop;
      }
      if (count == 0) continue;
      add_dot_products(rows, p_.element != Element::f32, first, end - first, stretches_, count,
                       arranged_, vectors_, y_ + first - task.first_row, layout_.y_pitch, work_);
    }
  }

  // Stored rows are the matrix's columns here. A few at a time are decoded, and added up.
  void add_columns(const Operands<float>& operands, const Task& task) {
    constexpr int together = 16;
    alignas(64) float decoded[together][most_decoded];
    QuantizedRows columns = operands.quantized_rows(role_a);
    for (int64_t depth = 0; depth < p_.k; depth += together) {
      int count = least<int64_t>(together, p_.k - depth);
      for (int64_t first = task.first_row, end; first < task.end_row; first = end) {
        end = block_end(first, p_.m_shift, least(first + most_decoded, task.end_row));
        if (operands.lhs_scale(first, depth) == 0) continue;
        decode_rows(columns, depth, count, first, end - first, decoded[0], most_decoded);
        for (int v = 0; v < vectors_; v++) {
          const float* x = x_ + v * layout_.x_pitch + depth;
          float* y = y_ + v * layout_.y_pitch + first - task.first_row;
          for (int i = 0; i < end - first; i += lanes<float>) {
            Vec<float> sum = {};
            for (int c = 0; c < count; c++)
              sum = multiply_add(load(decoded[c] + i), splat(x[c]), sum);
            store(y + i, load(y + i) + sum);
          }
        }
      }
    }
  }

  const CpuProduct& p_;
  QuantizedLayout layout_;
  float *x_, *y_, *arranged_, *work_;
  Stretch* stretches_;
  int vectors_;
};

size_t quantized_scratch_bytes(const CpuProduct& p) {
  QuantizedLayout layout(p);
  return layout.floats(p) * sizeof(float) + layout.stretches * sizeof(Stretch);
}

void run_quantized_tasks(const CpuProduct& p, int64_t begin, int64_t end, void* scratch) {
  run_in_turn(QuantizedWorker(p, scratch), p, begin, end);
}

}  // namespace

extern const CpuKernel quantized_gemv_kernel = {quantized_scratch_bytes, run_quantized_tasks};

}  // namespace mk::MK_ISA
