// Reduces tiles a buffer at a time, and merges the buffers' states pairwise.
#include "reduce/cpu_memory.h"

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

constexpr size_t buffer_bytes = (buffer_values + 64) * sizeof(double);

size_t scratch_bytes(const CpuReduction& r) {
  return 2 * buffer_bytes + levels * tile_state_bytes(r);
}

class Worker {
 public:
  Worker(const CpuReduction& r, void* scratch)
      : r_(r),
        along_(r.walk == Walk::along),
        values_(static_cast<char*>(scratch)),
        kept_(values_ + buffer_bytes),
        stack_(kept_ + buffer_bytes),
        operator_bytes_(operator_bytes(r)),
        state_bytes_(tile_state_bytes(r)),
        line_tiles_(ceil_div(r.kept[0].extent, r.tile_outputs)) {
    for (int i = 0; i < r.op_count; i++) kernels_[i] = &operator_kernel(r.ops[i].op, r.ops[i].work);
  }

  void run(Phase phase, int64_t task) {
    bool by_split = phase == Phase::save || phase == Phase::normalize;
    int64_t tile = by_split ? task / r_.splits : task;
    int64_t first = by_split ? task % r_.splits * r_.share : 0,
            end = least(first + r_.share, r_.length);
    locate(tile);
    char* saved = static_cast<char*>(r_.saved) + tile * r_.splits * state_bytes_;
    if (phase == Phase::normalize) return write_softmax(saved, first, end);

    depth_ = pushed_ = 0;
    if (phase == Phase::finish) {
      for (int64_t split = 0; split < r_.splits; split++) {
        memcpy(level(depth_), saved + split * state_bytes_, state_bytes_);
        push();
      }
    } else {
      reduce(first, end);
    }
    while (depth_ > 1) merge_top();
    if (phase == Phase::save)
      return void(memcpy(saved + first / r_.share * state_bytes_, stack_, state_bytes_));

    for (int i = 0; along_ && i < r_.op_count; i++)
      kernels_[i]->merge_lanes(stack_ + i * operator_bytes_);
    if (!r_.softmax) return write_results();
    phase == Phase::whole ? write_softmax(stack_, first, end)
                          : void(memcpy(saved, stack_, state_bytes_));
  }

 private:
  void locate(int64_t tile) {
    int64_t line = r_.kept_rank == 1 ? 0 : tile / line_tiles_;
    int64_t first = (tile - line * line_tiles_) * r_.tile_outputs;
    outputs_ = least(r_.tile_outputs, r_.kept[0].extent - first);
    start_ = walk(r_.kept, r_.kept_rank, line * r_.kept[0].extent + first, {});
  }

  char* level(int index) { return stack_ + index * state_bytes_; }

  void merge_top() {
    depth_--;
    for (int i = 0; i < r_.op_count; i++)
      kernels_[i]->merge(level(depth_ - 1) + i * operator_bytes_,
                         level(depth_) + i * operator_bytes_, outputs_);
  }

  void push() {
    depth_++;
    for (int64_t count = ++pushed_; count % 2 == 0; count /= 2) merge_top();
  }

  void reduce(int64_t first, int64_t end) {
    int64_t most = along_ ? buffer_values / 2 : buffer_values / r_.tile_outputs;
    int buffers = along_ ? 1 : 4;
    do {
      for (int i = 0; i < r_.op_count; i++)
        kernels_[i]->clear(r_, level(depth_) + i * operator_bytes_, outputs_);
      for (int b = 0; b < buffers && first < end; b++, first += most)
        add_buffer(first, least(most, end - first));
      push();
    } while (first < end);
  }

  void add_buffer(int64_t first, int count) {
    Block whole, rest;
    for (int i = 0; i < r_.op_count; i++) {
      Element work = r_.ops[i].work;
      if (i == 0 || work != r_.ops[i - 1].work) {
        with_working_type(work, [&]<typename T>(T*) {
          along_ ? fetch_along<T>(first, count, whole, rest) : fetch_across<T>(first, count, whole);
        });
      }
      kernels_[i]->add(r_, level(depth_) + i * operator_bytes_, whole);
      if (along_ && rest.count) kernels_[i]->add(r_, level(depth_) + i * operator_bytes_, rest);
    }
  }

  Source input() const { return {r_.in, r_.element, &Place::in, &Dim::stride}; }
  Source where() const { return {r_.where, Element::u8, &Place::where, &Dim::where_stride}; }

  // Whole vectors, and then the rest as one masked vector.
  template <typename T>
  void fetch_along(int64_t first, int count, Block& whole, Block& rest) {
    T *buffer = reinterpret_cast<T*>(values_), *kept = reinterpret_cast<T*>(kept_);
    int full = count & -lanes<T>;
    whole = {
        buffer, r_.where ? kept : nullptr, lanes<T>, lanes<T>, full / lanes<T>, 1, first, lanes<T>,
        1};
    rest = {buffer + full, kept + full, 0, 0, full < count, 1, first + full, 0, 1};
    if (std::is_same_v<T, float> && r_.element == Element::f32 && r_.reduced_rank == 1 &&
        r_.reduced[0].stride == 1) {
      const T* from = static_cast<const T*>(r_.in) + start_.in + first;
      whole.values = from;
      whole.ahead = 512;
      if (full < count) read_run(from + full, 1, count - full, buffer + full);
    } else {
      read_along(r_, input(), start_, first, count, buffer);
    }
    if (r_.where) read_along(r_, where(), start_, first, count, kept);
    for (int i = r_.where ? count : full; full < count && i < full + lanes<T>; i++)
      kept[i] = i < count;
  }

  template <typename T>
  void fetch_across(int64_t first, int count, Block& block) {
    int pitch = r_.tile_outputs;
    read_across(r_, input(), start_, first, count, outputs_, pitch, reinterpret_cast<T*>(values_));
    if (r_.where)
      read_across(r_, where(), start_, first, count, outputs_, pitch, reinterpret_cast<T*>(kept_));
    block = {values_, r_.where ? kept_ : nullptr, pitch, pitch, count, outputs_, first, 1, 0};
  }

  void write_results() {
    for (int i = 0; i < r_.op_count; i++) {
      const CpuOperator& op = r_.ops[i];
      kernels_[i]->finish(stack_ + i * operator_bytes_, outputs_, r_.ddof, values_);
      auto write = [&]<typename T>(T*) {
        write_values(reinterpret_cast<T*>(values_), outputs_, op.out_element, op.out, start_.out,
                     r_.kept[0].out_stride);
      };
      if (finds_index(op.op)) {
        op.work == Element::f32 ? write(static_cast<uint32_t*>(nullptr))
                                : write(static_cast<uint64_t*>(nullptr));
      } else {
        op.work == Element::i64 ? write(static_cast<int64_t*>(nullptr))
                                : with_working_type(op.work, write);
      }
    }
  }

  void write_softmax(const char* states, int64_t first, int64_t end) {
    r_.ops[0].work == Element::f64 ? normalize<double>(states, first, end)
                                   : normalize<float>(states, first, end);
  }

  // Runs go along the rows unless the outputs are the neighbours in memory.
  template <typename T>
  void normalize(const char* states, int64_t first, int64_t end) {
    using Op = VectorOperator<op_logsumexp, T>;
    alignas(64) T bases[max_tile_outputs], by[max_tile_outputs];
    for (int v = 0; v * lanes<T> < outputs_; v++) {
      auto state = reinterpret_cast<const typename Op::S*>(states)[v];
      store(bases + v * lanes<T>, Op::R::finite(state.a));
      store(by + v * lanes<T>, Op::R::normalizer(state, r_.softmax == log_softmax));
    }
    if (r_.walk == Walk::across || (r_.walk == Walk::turned && r_.length < 8)) {
      for (int64_t term = first; term < end; term++)
        normalize_run<true>(walk(r_.reduced, r_.reduced_rank, term, start_), r_.kept[0], outputs_,
                            bases, by);
      return;
    }
    for (int output = 0; output < outputs_; output++) {
      Place row = walk(r_.kept, 1, output, start_);
      for (int64_t term = first, run; term < end; term += run) {
        int64_t left =
            r_.reduced_rank == 1 ? end : r_.reduced[0].extent - term % r_.reduced[0].extent;
        run = least<int64_t>(least(left, end - term), buffer_values / 2);
        normalize_run<false>(walk(r_.reduced, r_.reduced_rank, term, row), r_.reduced[0], run,
                             bases + output, by + output);
      }
    }
  }

  template <bool Across, typename T>
  void normalize_run(Place at, const Dim& along, int count, const T* bases, const T* by) {
    T *values = reinterpret_cast<T*>(values_), *kept = reinterpret_cast<T*>(kept_);
    bool logs = r_.softmax == log_softmax;
    read_values(input(), at.in, along.stride, count, values);
    if (r_.where) read_values(where(), at.where, along.where_stride, count, kept);
    // Memory is idle during the exponentials, so they fetch this run's output and the next row.
    const char* out = static_cast<char*>(r_.ops[0].out) + at.out * out_bytes_;
    const char* next =
        static_cast<const char*>(r_.in) +
        (at.in + (Across ? 6 * r_.reduced[0].stride : r_.kept[0].stride)) * in_bytes_;
    for (int i = 0; i < count; i += lanes<T>) {
      __builtin_prefetch(out + i * out_bytes_, 1);
      __builtin_prefetch(next + i * in_bytes_, 0, 2);
      Vec<T> y = VectorOperator<op_logsumexp, T>::R::normalized(
          load(values + i), Across ? load(bases + i) : splat(*bases),
          Across ? load(by + i) : splat(*by), logs);
      if (r_.where) y = load(kept + i) != 0 ? y : splat(T(logs ? -__builtin_inf() : 0));
      store(values + i, y);
    }
    write_values(values, count, r_.ops[0].out_element, r_.ops[0].out, at.out, along.out_stride);
  }

  const CpuReduction& r_;
  bool along_;
  char *values_, *kept_, *stack_;
  size_t operator_bytes_, state_bytes_;
  int64_t line_tiles_;
  const OperatorKernel* kernels_[operators];
  Place start_;
  int outputs_, depth_;
  int in_bytes_ = info(r_.element).bytes, out_bytes_ = info(r_.ops[0].out_element).bytes;
  int64_t pushed_;
};

void run(const CpuReduction& r, Phase phase, int64_t begin, int64_t end, void* scratch) {
  Worker worker(r, scratch);
  for (int64_t task = begin; task < end; task++) worker.run(phase, task);
}

}  // namespace

extern const reduce::CpuKernel reduce_kernel = {tile_state_bytes, scratch_bytes, run};

}  // namespace mk::MK_ISA
