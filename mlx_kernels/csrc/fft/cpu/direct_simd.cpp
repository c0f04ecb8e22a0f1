// Convolution by its definition. A tile's samples go to a buffer, and the taps slide over eight
// vectors of outputs in registers.
#include "csrc/fft/cpu/direct_kernel.h"
#include "csrc/runtime/simd/math.h"
#include "csrc/runtime/simd/rows.h"

namespace mk::MK_ISA {

namespace {

using namespace fft;
using V = Vec<float>;

constexpr int block_vectors = 8;

// A vector's lanes are neighbouring rows if `Across`, and otherwise neighbouring times.
template <bool Across>
class DirectTile {
 public:
  DirectTile(const CpuDirect& job, float* scratch)
      : job_(job), header_(job.header), scratch_(scratch) {}

  void run(int64_t index) {
    locate(index);
    read_taps();
    read_samples();
    bool both = is_complex(job_.signal) && is_complex(job_.filter);
    Term real[] = {{samples(0), taps(0)}, {samples(1), taps(2)}};
    write(real, 1 + both, 0);
    Term imaginary[] = {{samples(0), taps(1)}, {samples(1), taps(0)}};
    if (parts_ == 2) write(imaginary + !is_complex(job_.filter), 1 + both, 1);
  }

 private:
  static constexpr int pitch = Across ? direct_tile_rows : 1;  // of a time, in the buffers
  static constexpr int span = Across ? direct_span_across : direct_span_along;
  static constexpr int vector_times = Across ? 1 : lanes<float>;
  static constexpr int block_times = block_vectors * vector_times;

  // A real convolution that adds to one part of the outputs.
  struct Term {
    const float *samples, *taps;
  };

  static bool is_complex(const CpuDirect::Array& array) { return array.element == Element::c64; }
  float* samples(int part) const { return scratch_ + part * direct_buffer_values; }
  float* sums() const { return samples(2); }
  float* taps(int part) const { return samples(3 + part); }

  // Tiles that share cache lines are neighbours.
  void locate(int64_t index) {
    int64_t line = job_.rows[0].extent, spans = ceil_div(header_.out.count, span);
    int64_t in_line = ceil_div(line, pitch), first_row = index % in_line * pitch;
    first_ = index / in_line % spans * span;
    count_ = least(span, header_.out.count - first_);
    width_ = least<int64_t>(pitch, line - first_row);
    signal_ = header_.signal.offset, filter_ = header_.filter.offset, out_ = 0;
    int64_t rest = index / in_line / spans * line + first_row;
    for (int d = 0; d < job_.rank; rest /= job_.rows[d++].extent) {
      const Dim& dim = job_.rows[d];
      int64_t coordinate = rest % dim.extent;
      signal_ += coordinate * dim.in_stride, filter_ += coordinate * dim.filter_stride,
          out_ += coordinate * dim.out_stride;
    }
  }

  static void negate(const float* from, int count, float* to) {
    for (int i = 0; i < count; i++) to[i] = -from[i];
  }

  // `count` times of each of the tile's rows. The parts go to neighbouring buffers.
  void read(const CpuDirect::Array& array, int64_t at, int64_t time_stride, int64_t row_stride,
            int count, float* to) const {
    int parts = 1 + is_complex(array);
    with_float_type<float>(array.element, [&]<typename Stored>(Stored*) {
      for (int part = 0; part < parts; part++) {
        const Stored* from = static_cast<const Stored*>(array.data) + parts * at + part;
        Rows rows = Across ? Rows{width_, parts * row_stride, count, parts * time_stride,
                                  pitch,  pitch * row_stride}
                           : Rows{count, parts * time_stride, 1, 0, 0, count * time_stride};
        read_rows(from, rows, to + part * direct_buffer_values);
      }
    });
    if (array.conjugates)
      negate(to + direct_buffer_values, count * pitch, to + direct_buffer_values);
  }

  void read_taps() {
    if (filter_ == read_filter_ && width_ == read_width_) return;
    read_filter_ = filter_, read_width_ = width_;
    read(job_.filter, filter_, header_.filter.stride, job_.rows[0].filter_stride, taps_, taps(0));
    if (is_complex(job_.filter)) negate(taps(1), taps_ * pitch, taps(2));
    V zeros = {};
    int values = Across ? width_ : taps_;
    for (int part = 0; part <= is_complex(job_.filter); part++) {
      for (int k = 0; k < (Across ? taps_ : 1); k++) {
        for (int i = 0; i < values; i += lanes<float>)
          zeros +=
              0 * load_some<float>(taps(part) + k * pitch + i, 1, least(lanes<float>, values - i));
      }
    }
    finite_taps_ = VectorMath::in_every_lane(zeros == 0);
  }

  // Samples outside the signal are zeros.
  void read_samples() {
    int first = first_sample(), reach = count_ + taps_ - 1;
    int begin = least(-least(first, 0), reach);
    int end = -least(-least(reach, header_.signal.count - first), -begin);
    if (begin < end) {
      read(job_.signal, signal_ + (first + begin) * header_.signal.stride, header_.signal.stride,
           job_.rows[0].in_stride, end - begin, samples(0) + begin * pitch);
    }
    for (int part = 0; part <= is_complex(job_.signal); part++) {
      memset(samples(part), 0, begin * pitch * sizeof(float));
      memset(samples(part) + end * pitch, 0, (reach - end) * pitch * sizeof(float));
    }
  }

  int first_sample() const { return header_.shift + first_ - (taps_ - 1); }

  static MK_INLINE V tap_at(const float* taps, int k) {
    return Across ? load(taps + k * pitch) : splat(taps[k]);
  }

  // Taps that lie a vector's times apart meet the same vectors of samples.
  template <int Count>
  MK_INLINE void add_taps(V (&sums)[block_vectors], Term term, int k) const {
    V weights[Count];
    MK_UNROLL
    for (int q = 0; q < Count; q++) weights[q] = tap_at(term.taps, k + q * vector_times);
    const float* x = term.samples + (taps_ - 1 - k) * pitch;
    // GCC would keep the samples that the next taps meet too, and spill the sums for them.
    asm("" : "+r"(x));
    MK_UNROLL
    for (int v = 1 - Count; v < block_vectors; v++) {
      V value = load(x + v * vector_times * pitch);
      MK_UNROLL
      for (int q = 0; q < Count; q++) {
        if (v + q < 0 || v + q >= block_vectors) continue;
        sums[v + q] = multiply_add(value, weights[q], sums[v + q]);
        if (Count > 1) compute_here(sums[v + q]);
      }
    }
  }

  template <int Count>
  MK_INLINE void add_groups(V (&sums)[block_vectors], Term term, int& k) const {
    for (; k + Count * vector_times <= taps_; k += Count * vector_times) {
#pragma GCC unroll 1
      for (int phase = 0; phase < vector_times; phase++) add_taps<Count>(sums, term, k + phase);
    }
  }

  MK_INLINE void add_term(V (&sums)[block_vectors], Term term) const {
    int k = 0;
    add_groups<4>(sums, term, k);
    add_groups<2>(sums, term, k);
    for (; k < taps_; k++) add_taps<1>(sums, term, k);
  }

  // A zero outside the signal would pass on a tap that is NaN or infinite, so this leaves it out.
  MK_INLINE void add_term_inside(V (&sums)[block_vectors], Term term, int time) const {
    auto times = lane_numbers<Vec<int32_t>>() * int(!Across) + (first_sample() + time);
    for (int back = 0; back < taps_; back++) {
      MK_UNROLL
      for (int v = 0; v < block_vectors; v++) {
        int at = back + v * vector_times;
        V sum = multiply_add(load(term.samples + at * pitch), tap_at(term.taps, taps_ - 1 - back),
                             sums[v]);
        sums[v] = Vec<uint32_t>(times + at) < uint32_t(header_.signal.count) ? sum : sums[v];
      }
    }
  }

  template <bool FiniteTaps>
  __attribute__((noinline)) void add_terms(const Term* terms, int term_count) const {
    for (int time = 0; time < count_; time += block_times) {
      for (int column = 0; column < width_; column += lanes<float>) {
        V block[block_vectors];
        MK_UNROLL
        for (int v = 0; v < block_vectors; v++) block[v] = V{};
        for (int i = 0; i < term_count; i++) {
          Term term = {terms[i].samples + time * pitch + column, terms[i].taps + column};
          FiniteTaps ? add_term(block, term) : add_term_inside(block, term, time);
        }
        MK_UNROLL
        for (int v = 0; v < block_vectors; v++)
          store(sums() + (time + v * vector_times) * pitch + column, block[v]);
      }
    }
  }

  void write(const Term* terms, int term_count, int part) const {
    finite_taps_ ? add_terms<true>(terms, term_count) : add_terms<false>(terms, term_count);
    int64_t time_stride = parts_ * header_.out.stride,
            row_stride = parts_ * job_.rows[0].out_stride;
    float* to = job_.out + parts_ * out_ + first_ * time_stride + part;
    if (!Across) return write_run(sums(), count_, to, time_stride);
    if (row_stride == 1)
      return write_rows(sums(), {width_, 1, count_, time_stride, pitch, pitch}, to);
    for (int time = 0; time < count_; time++)
      write_run(sums() + time * pitch, width_, to + time * time_stride, row_stride);
  }

  const CpuDirect& job_;
  const DirectHeader header_;
  float* scratch_;
  const int taps_ = header_.filter.count,
            parts_ = 1 + (is_complex(job_.signal) || is_complex(job_.filter));
  int first_, count_, width_;      // the tile's first output, its outputs in a row, and its rows
  int64_t signal_, filter_, out_;  // where its first row starts
  int64_t read_filter_ = 0;        // whose taps the buffers hold
  int read_width_ = 0;
  bool finite_taps_;
};

template <bool Across>
void run_tiles(const CpuDirect& job, int64_t begin, int64_t end, float* scratch) {
  DirectTile<Across> tile(job, scratch);
  for (int64_t index = begin; index < end; index++) tile.run(index);
}

void run(const CpuDirect& job, int64_t begin, int64_t end, float* scratch) {
  (job.across ? run_tiles<true> : run_tiles<false>)(job, begin, end, scratch);
}

}  // namespace

extern const fft::DirectKernel direct_kernel = run;

}  // namespace mk::MK_ISA
