// Adds a piece's frames into its samples, in loops that the compiler turns into vectors.
#include "csrc/fft/cpu/overlap_kernel.h"
#include "csrc/runtime/simd/runs.h"

namespace mk::MK_ISA {

namespace {

using namespace fft;

void normalize(const CpuOverlap& job, const float* envelope, int count, float* sums) {
  auto divided = [unit = job.unit, least = job.least_envelope](Vec<float> sum, Vec<float> squares) {
    return squares <= least ? Vec<float>{} : sum / squares * unit;
  };
  int i = 0;
  for (; i + lanes<float> <= count; i += lanes<float>)
    store(sums + i, divided(load(sums + i), load(envelope + i)));
  if (int rest = count - i)
    store_part(sums + i, divided(load_part(sums + i, rest), load_part(envelope + i, rest)), rest);
}

template <int Parts>
void add_piece(const CpuOverlap& job, const Piece& piece, const float* frames,
               float* __restrict sums) {
  const Overlap shape = job.shape;
  auto [low, high] = padded_range(shape, job.padding, piece.begin, piece.end);
  float* __restrict envelope = sums + Parts * (high - low);
  const float* __restrict window = job.window;
  for (int64_t row = piece.first_row; row < piece.first_row + piece.rows; row++) {
    // The rows of a piece have one envelope.
    bool sums_windows = job.normalizes && row == piece.first_row;
    memset(sums, 0, (Parts + sums_windows) * (high - low) * sizeof(float));
    int64_t first = piece.rows == 1 ? piece.first_frame : row * shape.frames;
    for (int64_t frame = first; frame < least(piece.end_frame, (row + 1) * shape.frames); frame++) {
      int64_t start = (frame - row * shape.frames) * shape.hop - low;
      int64_t begin = -least<int64_t>(start, -shape.window.start);
      int64_t end = least<int64_t>(shape.window.start + shape.window.count, high - low - start);
      const float* __restrict from = frames + Parts * (frame - piece.first_frame) * shape.n;
      for (int64_t i = begin; i < end; i++) {
        for (int part = 0; part < Parts; part++)
          sums[Parts * (start + i) + part] += window[i] * from[Parts * i + part];
      }
      if (!sums_windows) continue;
      for (int64_t i = begin; i < end; i++) envelope[start + i] += window[i] * window[i];
    }

    int64_t shift = shape.pad - low;
    for (Range pad : {Range{low, shape.pad}, Range{shape.pad + shape.length, high}}) {
      for (int64_t at = pad.begin; job.padding != pad_zeros && at < pad.end; at++) {
        int64_t t = padded_sample(at - shape.pad, shape.length, job.padding);
        for (int part = 0; t >= piece.begin && t < piece.end && part < Parts; part++)
          sums[Parts * (t + shift) + part] += sums[Parts * (at - low) + part];
      }
    }
    if (job.normalizes)
      normalize(job, envelope + piece.begin + shift, piece.end - piece.begin,
                sums + piece.begin + shift);
    with_float_type<float>(job.out_element, [&]<typename Out>(Out*) {
      convert_run(sums + Parts * (piece.begin + shift), Parts * int64_t(piece.end - piece.begin),
                  static_cast<Out*>(job.out) + Parts * (row * shape.length + piece.begin));
    });
  }
}

void run(const CpuOverlap& job, const Piece& piece, const float* frames, float* sums) {
  (job.parts == 2 ? add_piece<2> : add_piece<1>)(job, piece, frames, sums);
}

}  // namespace

extern const fft::OverlapKernel overlap_kernel = run;

}  // namespace mk::MK_ISA
