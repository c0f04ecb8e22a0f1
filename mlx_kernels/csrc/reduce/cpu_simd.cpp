// Reductions on the CPU, by blocked pairwise merging. A tile is reduced one buffer at a time, and
// the buffers' states are merged as in pairwise summation.
#include "csrc/reduce/cpu_epilogue.h"
#include "csrc/reduce/cpu_fold.h"

namespace mk::MK_ISA {

namespace {

// States wait at each level for one that has as many buffers in it.
constexpr int levels = 40;

size_t operator_bytes(const CpuReduction& r) {
  return (r.walk == Walk::along ? 1 : r.tile_outputs / lanes<double>)*vector_state_bytes;
}

size_t tile_state_bytes(const CpuReduction& r) {
  return r.op_count * operator_bytes(r);
}

size_t scratch_bytes(const CpuReduction& r) {
  return 3 * buffer_bytes + levels * tile_state_bytes(r);
}

class Worker {
 public:
  Worker(const CpuReduction& r, void* scratch)
      : r_(r),
        along_(r.walk == Walk::along),
        values_(static_cast<char*>(scratch)),
        kept_(values_ + buffer_bytes),
        weights_(kept_ + buffer_bytes),
        stack_(weights_ + buffer_bytes),
        operator_bytes_(operator_bytes(r)),
        state_bytes_(tile_state_bytes(r)) {
    choose_kernels(r.rescales);
  }

  bool run(Phase phase, int64_t task) {
    if (attempt(phase, task)) return true;
    if (phase != Phase::whole) return false;
    choose_kernels(true);
    attempt(phase, task);
    choose_kernels(false);
    return true;
  }

 private:
  void choose_kernels(bool rescales) {
    Values kind = r_.complex ? complex_values : rescales ? real_values : moderate_values;
    for (int i = 0; i < r_.op_count; i++)
      kernels_[i] = &operator_kernel(r_.ops[i].op, r_.ops[i].work, r_.epilogue, kind);
  }

  // Returns false if it finds that the values were not moderate.
  bool attempt(Phase phase, int64_t task) {
    bool by_split = phase == Phase::save || phase == Phase::epilogue;
    // Neighbouring tasks take the same terms, which narrow columns share in the cache.
    int64_t tile = by_split ? task % r_.tiles : task;
    int64_t first = by_split ? task / r_.tiles * r_.share : 0,
            end = least(first + r_.share, r_.length);
    tile_ = tile_at(r_, tile);
    char* saved = static_cast<char*>(r_.saved) + tile * r_.splits * state_bytes_;
    if (phase == Phase::epilogue) {
      write_epilogue(saved, first, end);
      return true;
    }

    depth_ = pushed_ = 0;
    bool folds = r_.walk == Walk::interleaved && phase != Phase::finish;
    width_ = folds ? r_.tile_outputs : tile_.outputs;
    if (phase == Phase::finish) {
      for (int64_t split = 0; split < r_.splits; split++) {
        memcpy(level(depth_), saved + split * state_bytes_, state_bytes_);
        push();
      }
    } else {
      reduce(first, end);
    }
    while (depth_ > 1) merge_top();
    for (int i = 0; folds && i < r_.op_count; i++)
      fold_columns(r_.ops[i], *kernels_[i], tile_.outputs, stack_ + i * operator_bytes_, values_);
    if (phase == Phase::save) {
      memcpy(saved + first / r_.share * state_bytes_, stack_, state_bytes_);
      return true;
    }

    for (int i = 0; along_ && i < r_.op_count; i++)
      kernels_[i]->merge_lanes(stack_ + i * operator_bytes_);
    if (!walks_again(r_.epilogue)) return write_results();
    if (is_of_spread(r_.epilogue) && !kernels_[0]->finish(stack_, tile_.outputs, r_.ddof, values_))
      return false;
    phase == Phase::whole ? write_epilogue(stack_, first, end)
                          : void(memcpy(saved, stack_, state_bytes_));
    return true;
  }

  char* level(int index) { return stack_ + index * state_bytes_; }
  char* top(int op) { return level(depth_) + op * operator_bytes_; }

  void merge_top() {
    depth_--;
    for (int i = 0; i < r_.op_count; i++)
      kernels_[i]->merge(level(depth_ - 1) + i * operator_bytes_,
                         level(depth_) + i * operator_bytes_, width_);
  }

  void push() {
    depth_++;
    for (int64_t count = ++pushed_; count % 2 == 0; count /= 2) merge_top();
  }

  void reduce(int64_t first, int64_t end) {
    if (r_.walk == Walk::gathered) return gather_rows();
    int64_t most = buffer_values / (along_ ? 2 : r_.tile_outputs);
    if (r_.walk == Walk::interleaved) most = (most & -block_vectors) * interleaved_terms;
    int buffers = along_ ? 1 : 4;
    do {
      for (int i = 0; i < r_.op_count; i++) kernels_[i]->clear(r_, top(i), width_);
      for (int b = 0; b < buffers && first < end; b++, first += most) {
        int count = least(most, end - first);
        int done = !r_.unbuffered ? 0
                   : along_       ? add_unbuffered_along(first, count)
                                  : add_unbuffered_across(first, count);
        if (done < count) add_buffer(first + done, count - done);
      }
      push();
    } while (first < end);
  }

  const void* input_at(int64_t offset) const {
    return static_cast<const char*>(r_.in) + (tile_.start.in + offset) * in_bytes_;
  }

  // Several rows at once, which share the setting up of each block.
  void gather_rows() {
    constexpr int together = 4, width = lanes<float>;
    int64_t stride = r_.kept[0].stride, ahead = stride * together * ceil_div(256, r_.length);
    for (int row = 0; row < tile_.outputs; row += width) {
      for (int i = 0; i < r_.op_count; i++) {
        kernels_[i]->clear(r_, values_, width * width);
        for (int at = row; at < least(row + width, tile_.outputs); at += together) {
          kernels_[i]->add_runs(
              r_, values_ + (at - row) * vector_state_bytes,
              {input_at(at * stride), r_.element, least(together, tile_.outputs - at),
               int(r_.length), stride, 0, ahead, 0});
        }
        kernels_[i]->gather_lanes(values_, top(i) + row / width * vector_state_bytes);
      }
    }
    push();
  }

  // These two return how many of the terms they took.
  int add_unbuffered_along(int64_t first, int count) {
    if (count < lanes<float>) return 0;
    constexpr int lead_bytes = 8192;
    Runs run = {input_at(first), r_.element, 1, count, 0, 0, lead_bytes / in_bytes_, first};
    for (int i = 0; i < r_.op_count; i++) kernels_[i]->add_runs(r_, top(i), run);
    return count;
  }

  int add_unbuffered_across(int64_t first, int count) {
    int terms = terms_per_line(r_), lines = count / terms & -block_vectors;
    int64_t pitch = r_.reduced[0].stride * terms;
    if (width_ % lanes<float> != 0 || pitch == 0) return 0;
    Runs runs = {input_at(first / terms * pitch),
                 r_.element,
                 width_ / lanes<float>,
                 lines,
                 lanes<float>,
                 pitch,
                 pitch * (buffer_values / 2 / r_.tile_outputs),
                 first / terms};
    for (int i = 0; i < r_.op_count; i++) kernels_[i]->add_runs(r_, top(i), runs);
    return lines * terms;
  }

  void add_buffer(int64_t first, int count) {
    Block whole, rest = {};
    for (int i = 0; i < r_.op_count; i++) {
      Element work = r_.ops[i].work;
      if (i == 0 || work != r_.ops[i - 1].work) {
        with_working_type(work, [&]<typename T>(T*) { fetch<T>(first, count, whole, rest); });
      }
      kernels_[i]->add(r_, top(i), whole);
      if (rest.count) kernels_[i]->add(r_, top(i), rest);
    }
  }

  // One run is taken as whole lines, and then the rest as one masked line.
  template <typename T>
  void fetch(int64_t first, int count, Block& whole, Block& rest) {
    bool interleaved = r_.walk == Walk::interleaved;
    int run = count * (interleaved ? tile_.outputs : 1);
    auto read = [&](const Source& source, char* buffer) {
      T* to = reinterpret_cast<T*>(buffer);
      if (interleaved) {
        read_values(source, walk(r_.reduced, 1, first, tile_.start).*source.offset,
                    r_.kept[0].*source.stride, run, to, run);
      } else {
        along_ ? read_along(r_, source, tile_.start, first, count, to)
               : read_across(r_, source, tile_, first, count, to);
      }
      return to;
    };
    T* values = read(values_of(r_), values_);
    T* kept = r_.where ? read(where_of(r_), kept_) : nullptr;
    T* weights = r_.complex || sums_weights(r_.epilogue) ? read(weights_of(r_), weights_) : values;
    if (is_norm_gradient(r_.epilogue)) {
      const T* second = read(second_of(r_), kept_);
      for (int i = 0; i < (interleaved ? run : count * r_.tile_outputs); i++)
        weights[i] *= second[i];
    }
    if (!along_ && !interleaved) {
      whole = {values, kept, weights, r_.tile_outputs, count, tile_.outputs, first, 1, 0};
      return;
    }
    int line = along_ ? lanes<T> : width_, lines = run / line, full = lines * line;
    int line_step = along_ ? line : 1;
    first /= terms_per_line(r_);
    whole = {values, kept, weights, line, lines, width_, first, line_step, along_};
    kept = reinterpret_cast<T*>(kept_);
    rest = {values + full,
            kept + full,
            weights + full,
            0,
            full < run,
            width_,
            first + lines * line_step,
            0,
            along_};
    for (int i = r_.where ? run : full; full < run && i < full + line; i++) kept[i] = i < run;
  }

  bool write_results() {
    for (int i = 0; i < r_.op_count; i++) {
      const CpuOperator& op = r_.ops[i];
      if (!kernels_[i]->finish(stack_ + i * operator_bytes_, tile_.outputs, r_.ddof, values_))
        return false;
      int parts = r_.complex && op.op <= op_max ? 2 : 1;
      auto write = [&]<typename T>(T*) {
        for (int part = 0; part < parts; part++)
          write_values(reinterpret_cast<T*>(values_) + part * max_tile_outputs, tile_.outputs,
                       op.out_element, op.out, parts * tile_.start.out + part,
                       parts * r_.kept[0].out_stride);
      };
      if (finds_index(op.op)) {
        op.work == Element::f32 ? write(static_cast<uint32_t*>(nullptr))
                                : write(static_cast<uint64_t*>(nullptr));
      } else {
        op.work == Element::i64 ? write(static_cast<int64_t*>(nullptr))
                                : with_working_type(op.work, write);
      }
    }
    return true;
  }

  void write_epilogue(const char* states, int64_t first, int64_t end) {
    write_epilogue_of(r_, {tile_, states, first, end}, values_);
  }

  const CpuReduction& r_;
  bool along_;
  char *values_, *kept_, *weights_, *stack_;
  size_t operator_bytes_, state_bytes_;
  const OperatorKernel* kernels_[operators];
  Tile tile_;
  int depth_, width_;
  int in_bytes_ = info(r_.element).bytes;
  int64_t pushed_;
};

bool run(const CpuReduction& r, Phase phase, int64_t begin, int64_t end, void* scratch) {
  Worker worker(r, scratch);
  for (int64_t task = begin; task < end; task++) {
    if (!worker.run(phase, task)) return false;
  }
  return true;
}

}  // namespace

extern const reduce::CpuKernel reduce_kernel = {tile_state_bytes, scratch_bytes, run};

}  // namespace mk::MK_ISA
