// One pass of a Fourier transform, with a line in each lane of a vector. It finds a tile's lines,
// and reads, transforms and writes them. metal/fft/pass.h names the algorithms.
#include "csrc/fft/cpu/cosine.h"
#include "csrc/fft/cpu/factors.h"
#include "csrc/fft/cpu/line_fft.h"
#include "csrc/fft/cpu/reader.h"
#include "csrc/fft/cpu/tuning.h"
#include "csrc/fft/cpu/writer.h"

namespace mk::MK_ISA {

namespace {

constexpr int per_tile = tile_lines / width;

// A vector's worth of a tile.
struct Slice {
  Lines in, out, filter;
  int64_t room;  // how many more of a lone pass's transforms follow these evenly
};

class PassWorker {
 public:
  PassWorker(const CpuPass& pass, const CpuArrays& arrays, const CpuRun& run, void* work)
      : pass_(pass),
        core_(pass.line_fft),
        arrays_(arrays),
        run_(run),
        in_(pass.in.is_scratch ? arrays.scratch : arrays.in),
        out_(pass.out.is_scratch ? arrays.scratch : arrays.out),
        in_count_(core_.kind == to_real ? core_.length / 2 + 1 : core_.length),
        out_count_(core_.kind == from_real ? core_.length / 2 + 1 : core_.length),
        buffers_(static_cast<Points*>(work)),
        rows_(reinterpret_cast<float*>(buffers_ + cpu_buffers * core_.slots)) {}

  void run(int64_t first, int64_t end) {
    Slice slices[2];
    locate(first, slices[0]);
    for (int64_t index = first; index < end; index++) {
      Slice &slice = slices[(index - first) % 2], &next = slices[(index - first + 1) % 2];
      next.in.count = 0;
      if (index + 1 < end) slice.room >= width ? follow(slice, next) : locate(index + 1, next);
      if (slice.in.count > 0) transform(slice, prefetches(slice, next));
    }
  }

 private:
  // Short transforms would spend a third of their time in `locate`.
  void follow(const Slice& last, Slice& slice) const {
    const Dim& row = pass_.dims[0];
    auto move = [&](const End& end, const Lines& from, Lines& to, int64_t stride) {
      to.follow(from, width * (end.dense ? end.samples.count : stride),
                width * row.frame_step * end.samples.hop, end.samples.stride);
    };
    move(pass_.in.end, last.in, slice.in, row.in_stride);
    move(pass_.out.end, last.out, slice.out, row.out_stride);
    if (core_.algorithm == convolution)
      slice.filter.follow(last.filter, width * row.filter_stride, 0, 1);
    slice.room = last.room - width;
  }

  void locate(int64_t index, Slice& slice) const {
    int64_t tile = index / per_tile;
    int skipped = index % per_tile * width, inner = 0, outer = 0;
    bool over_batch = pass_.alone || pass_.bundle > 1;
    CpuRun run = pass_.alone ? run_.tile(tile) : run_;
    if (!pass_.alone) {
      int per_outer = over_batch ? pass_.inner : ceil_div(pass_.inner, tile_lines);
      outer = tile / per_outer;
      inner = over_batch ? tile % per_outer : tile % per_outer * tile_lines + skipped;
    }
    int count =
        least<int64_t>(width, over_batch ? run.end - run.first - skipped : pass_.inner - inner);
    slice.in.count = slice.out.count = slice.filter.count = count;
    slice.room = 0;
    if (count <= 0) return;

    // Lines follow each other evenly, until they pass the end of the innermost batch dimension.
    const Dim& row = pass_.dims[0];
    int64_t first = run.first + (over_batch ? skipped : 0), column = first % row.extent;
    if (pass_.alone && count == width)
      slice.room = least(row.extent - column, run_.row - (first - run_.first) % run_.row) - width;
    int64_t frames[width], steps[width], in[width], out[width], filter[width];
    for (int l = 0; l < width; l++) {
      steps[l] = over_batch ? least(l, count - 1) : 0;
      slice.in.columns[l] = slice.out.columns[l] = inner + (over_batch ? 0 : least(l, count - 1));
    }
    for (int begin = 0, end; begin < width; begin = end, column = 0) {
      end = steps[width - 1] - steps[begin] < row.extent - column ? width
                                                                  : begin + row.extent - column;
      Dim at = {};
      for (int64_t d = 1, rest = pass_.rank > 1 ? (first + steps[begin]) / row.extent : 0;
           d < pass_.rank; rest /= pass_.dims[d++].extent) {
        int64_t coordinate = rest % pass_.dims[d].extent;
        at.in_stride += coordinate * pass_.dims[d].in_stride;
        at.out_stride += coordinate * pass_.dims[d].out_stride;
        at.frame_step += coordinate * pass_.dims[d].frame_step;
        at.filter_stride += coordinate * pass_.dims[d].filter_stride;
      }
      for (int l = begin; l < end; l++) {
        int64_t coordinate = column + steps[l] - steps[begin];
        frames[l] = at.frame_step + coordinate * row.frame_step;
        in[l] = at.in_stride + coordinate * row.in_stride;
        out[l] = at.out_stride + coordinate * row.out_stride;
        filter[l] = at.filter_stride + coordinate * row.filter_stride;
      }
    }
    auto place = [&](const Port port, Lines& lines, const int64_t* in_array) {
      const Samples& samples = port.end.samples;
      int64_t pitch = port.is_scratch ? 1 : samples.count,
              origin = port.is_scratch ? run.first : run.origin;
      bool numbered = port.is_scratch || port.end.dense;
      for (int l = 0; l < width; l++) {
        lines.offsets[l] =
            numbered ? (first + steps[l] - origin) * pitch : samples.offset + in_array[l];
        lines.positions[l] = lines.columns[l] * port.inner_step + outer * port.outer_step;
        lines.shifts[l] = samples.shift + int(frames[l]) * samples.hop;
      }
      lines.summarize(samples.stride);
    };
    place(pass_.in, slice.in, in);
    place(pass_.out, slice.out, out);
    if (core_.algorithm != convolution) return;
    for (int l = 0; l < width; l++) {
      slice.filter.offsets[l] = filter[l] + slice.in.positions[l];
      slice.filter.positions[l] = slice.filter.shifts[l] = 0;
    }
    slice.filter.summarize(1);
  }

  Prefetches prefetches(const Slice& slice, const Slice& next) const {
    Prefetches ahead = {};
    auto moved = [&](const Port& port, int count) {
      return !port.end.cosine ? count : pass_.alone ? port.end.cosine_length(pass_.n) : 0;
    };
    // Scratch that is in the cache gains nothing from requests.
    auto asks = [&](const Port& port) {
      return !port.is_scratch || pass_.n > cpu_tuning.most_thread_points;
    };
    if (next.in.count > 0 && asks(pass_.in))
      ahead.in = ahead_of(pass_.in, next.in, moved(pass_.in, in_count_), in_);
    if (pass_.bank.bins == 0 && in_ != out_ && asks(pass_.out))
      ahead.out = ahead_of(pass_.out, slice.out, moved(pass_.out, out_count_), out_);
    // A short tile is done before memory answers, so it asks for one some way on.
    for (Ahead* run : {&ahead.in, &ahead.out}) {
      if (run->runs == 1 && run->lines < 256 && slice.room > 0) run->at += 64 * (256 - run->lines);
    }
    ahead.is_linear = ahead.in.runs <= 1 && ahead.out.runs <= 1 && core_.stage_count > 1;
    int transforms = core_.algorithm == stockham ? 1 : 2;
    ahead.spread(core_.size * core_.stage_count * transforms * (core_.pruned ? 2 : 3) / 3 + 1);
    return ahead;
  }

  void transform(const Slice& slice, Prefetches ahead) {
    // One butterfly cannot spread a tile's requests, which would then wait for each other.
    int early = core_.stage_count == 1 ? ahead.in.lines / 3 : 0;
    ahead.in.fetch(early);
    read(slice);
    ahead.in.fetch(early);
    ahead.rate /= early ? 3 : 1;
    const float* common = nullptr;
    Points* filters = buffers_ + core_.slots;
    if (core_.algorithm == convolution) {
      const Lines& lines = slice.filter;
      bool same = true;
      for (int l = 1; l < lines.count; l++) same &= lines.offsets[l] == lines.offsets[0];
      Port port = {{Element::c64, {0, 1, core_.size}}, false, 1, 0, 0, core_.size};
      if (same) common = arrays_.filter + 2 * lines.offsets[0];
      if (!same)
        read_lines(port, lines, arrays_.filter, 0, core_.size, 0, {filters, core_.first_slots, -1},
                   rows_);
    }
    run_core(core_, buffers_, common, filters, ahead);
    ahead.out.fetch(early);
    write(slice, buffers_);
    ahead.out.fetch(early + 2);
  }

  void read(const Slice& slice) {
    const Port& port = pass_.in;
    const int* slots = core_.in_slots;
    bool complex = is_complex(port.end), paired = core_.kind == from_real && core_.packed;
    Cells cells = {buffers_, slots, complex || paired ? -1 : 0};
    const float* window = port.is_scratch ? nullptr : arrays_.window;
    bool reads_window = window && pass_.alone && !complex && goes_by_rows(port, slice.in);
    port.end.cosine ? read_cosine(slice.in, cells)
                    : read_lines(port, slice.in, in_, pass_.n, in_count_, 0, cells, rows_,
                                 reads_window ? window : nullptr);
    if (port.end.layout == split_real) {
      read_lines(port, slice.in, in_, pass_.n, in_count_, pass_.n, {buffers_, slots, 1}, rows_);
    } else if (cells.part == 0) {
      for (int i = 0; i < in_count_; i++) buffers_[slots[i]].im = Floats{};
    }
    if (port.end.layout == hermitian)
      apply_edge(pass_.edge, pass_.n, port, slice.in, in_count_, buffers_, slots);
    if (window && !reads_window)
      apply_window(window, port, slice.in, in_count_, cells, 1 + complex);
    if (port.weighted)
      apply_weights(pass_.weights, false, port, slice.in, in_count_, buffers_, slots);
    if (pass_.twiddle == twiddle_in)
      apply_twiddles(slice.in.columns, pass_.twiddle_length, in_count_, buffers_, slots);
  }

  void write(const Slice& slice, Points* data) {
    const Port& port = pass_.out;
    const int* slots = core_.out_slots;
    if (pass_.twiddle == twiddle_out)
      apply_twiddles(slice.in.columns, pass_.twiddle_length, out_count_, data, slots);
    if (port.weighted && !(port.end.cosine && pass_.alone))
      apply_weights(pass_.weights, pass_.chirped, port, slice.out, out_count_, data, slots);
    if (port.end.layout == hermitian)
      apply_edge(pass_.edge, pass_.n, port, slice.out, out_count_, data, slots);
    float scale = pass_.scale;
    if (pass_.power != 0 && !port.is_scratch) {
      apply_power(pass_.power, scale, out_count_, data, slots);
      scale = 1;
    }
    if (pass_.bank.bins > 0) return write_bank(slice.out, data);
    bool both = is_complex(port.end) || (core_.kind == to_real && core_.packed);
    if (port.end.cosine) return write_cosine(slice.out, {data, slots, both ? -1 : 0}, scale);
    write_lines(port, slice.out, out_, pass_.n, out_count_, 0, {data, slots, both ? -1 : 0}, scale,
                rows_);
    if (port.end.layout == split_real)
      write_lines(port, slice.out, out_, pass_.n, out_count_, pass_.n, {data, slots, 1}, scale,
                  rows_);
  }

  static bool is_complex(const End& end) {
    return end.element == Element::c64 || (end.cosine && end.layout != plain);
  }

  // In a pass that is alone, tables do the work of a CosineEnd.
  void read_cosine(const Lines& lines, Cells cells) {
    const Port& port = pass_.in;
    if (!pass_.alone) {
      return with_float_type<float>(port.end.element, [&]<typename Stored>(Stored*) {
        auto* samples = static_cast<Stored*>(const_cast<void*>(in_));
        CosineEnd<Stored>{port, lines, samples, pass_.n, in_count_, pass_.first, cells}.read();
      });
    }
    read_lines(port, lines, in_, pass_.n, port.end.cosine_length(pass_.n), 0,
               {cells.data, core_.in_cells, Cells::any_part}, rows_);
    if (port.end.layout != hermitian) return;
    Points& first = cells.data[cells.slots[0]];
    first = {first.re * pass_.first, Floats{}};
    if (pass_.n % 2 == 0) cells.data[cells.slots[pass_.n / 2]].im = Floats{};
    turn_points<false>(core_.cosine_roots, in_count_, cells.data, cells.slots);
  }

  void write_cosine(const Lines& lines, Cells cells, float scale) {
    const Port& port = pass_.out;
    if (!pass_.alone) {
      return with_float_type<float>(port.end.element, [&]<typename Stored>(Stored*) {
        auto* samples = static_cast<Stored*>(out_);
        CosineEnd<Stored>{port, lines, samples, pass_.n, out_count_, pass_.first, cells}.write(
            scale);
      });
    }
    if (port.end.layout == hermitian) cells[0] *= pass_.first;
    if (port.end.layout != plain)
      turn_points<true>(port.weighted ? pass_.weights : core_.cosine_roots, out_count_, cells.data,
                        cells.slots);
    write_lines(port, lines, out_, pass_.n, port.end.cosine_length(pass_.n), 0,
                {cells.data, core_.out_cells, Cells::any_part}, scale, rows_);
  }

  void write_bank(const Lines& lines, const Points* powers) const {
    const Filterbank& bank = pass_.bank;
    for (int row = 0; row < bank.rows; row++) {
      Floats total = {};
      const float* weights = arrays_.bank + row * bank.row_stride;
      for (int bin = arrays_.bands[2 * row]; bin < arrays_.bands[2 * row + 1]; bin++)
        total += powers[core_.out_slots[bin]].re * weights[bin * bank.stride];
      if (bank.floor != 0) total = floored_log10<VectorMath>(total, splat(bank.floor));
      float* to = static_cast<float*>(out_) + row * pass_.out.end.samples.stride;
      if (lines.adjacent) store_part(to + lines.starts[0], total, lines.count);
      for (int l = 0; !lines.adjacent && l < lines.count; l++) to[lines.starts[l]] = total[l];
    }
  }

  const CpuPass& pass_;
  const CpuLineFft& core_;
  const CpuArrays& arrays_;
  const CpuRun& run_;
  const void* in_;
  void* out_;
  int in_count_, out_count_;
  Points* buffers_;
  float* rows_;
};

void run(const CpuPass& pass, const CpuArrays& arrays, const CpuRun& run, int64_t first_part,
         int64_t end_part, void* work) {
  PassWorker(pass, arrays, run, work)
      .run(first_part * per_tile / tile_parts, end_part * per_tile / tile_parts);
}

}  // namespace

extern const fft::CpuKernel fft_kernel = run;

}  // namespace mk::MK_ISA
