// What the host tells a pass of a Fourier transform.
//
// A pass transforms many lines. Element i of a line has a position in the whole transform, and a
// position has a sample in an array: the same number, but for frames, padding and symmetry.
#pragma once

#include "metal/portable/language.h"

namespace mk {
namespace fft {

// All transforms are forward ones. An inverse conjugates what it reads and writes.
enum Kind { complex_to_complex, from_real, to_real };

// A convolution is a transform, a product with a filter's spectrum, and a second transform.
// Rader's and Bluestein's algorithms are convolutions too, with filters of their own.
enum Algorithm { stockham, rader, bluestein, convolution };

enum Layout {
  plain,
  hermitian,   // positions past the middle are the conjugates of those before it
  split_real,  // position p has the real samples p and p + n as its two parts
  folded_real  // or the samples 2 p and 2 n - 1 - 2 p
};

// A signal that is no longer than its padding is reflected again and again.
enum Padding { pad_zeros, pad_reflect, pad_edge, pad_reflect_again };

// Where a pass multiplies by the roots of unity that join it to the next or last.
enum Twiddle { no_twiddle, twiddle_in, twiddle_out };

// Whether samples may lie outside their array: never, in most lines, or in a few.
enum Bounds { all_inside, check_samples, check_lines };

struct Dim {
  int64_t extent, in_stride, out_stride, filter_stride;
  int64_t frame_step;  // 1 in the dimension that counts frames
};

// Position p of frame f is sample shift + f * hop + p, if p is at least `first`.
struct Samples {
  int64_t offset, stride;
  int32_t count, shift, hop, first;
};

// A window covers some positions, and the others count as zero.
struct Window {
  int64_t stride;
  int32_t start, count;
};

struct Filterbank {
  int64_t row_stride, stride;
  int32_t rows, bins;
  float floor;  // if not 0, each sum becomes the log10 of no less than this
  uint32_t unused;
};

struct Header {
  int64_t first_line, lines, first_batch, end_batch;
  Samples in, out;
  float scale;
  float edge;  // the factor of a hermitian array's two real bins
  float power;
  float first;  // the factor of a cosine transform's first coefficient
  Window window;
  Filterbank bank;
};

template <int Rank>
struct Params {
  Header header;
  Dim dims[Rank];
};

// Frames of n samples that are added into rows of `length`, with `pad` more at both ends.
struct Overlap {
  Window window;
  int32_t n, hop, pad, frames, length, unused;
};

// Samples [begin, end) of some rows. Scratch has the frames that they need, numbered through all
// rows.
struct Piece {
  int64_t first_row, rows, first_frame, end_frame;
  int32_t begin, end;
};

struct OverlapParams {
  Overlap shape;
  Piece piece;
  uint32_t first_group, unused;
};

// An inverse divides by the sum of its squared windows. Where that is no more than this share of
// the window's squared peak, a frame holds only rounding error of the sample, which becomes 0.
MK_CONST float least_envelope = 1.0f / (1 << 24) / (1 << 24);

// The sample that stands for one outside [0, count), or still one outside for zeros.
MK_INLINE int padded_sample(int sample, int count, int padding) {
  if (padding == pad_zeros) return sample;
  if (padding == pad_reflect_again) sample = (sample < 0 ? -sample : sample) % (2 * (count - 1));
  if (sample < 0) return padding == pad_edge ? 0 : -sample;
  return sample < count ? sample : count - 1 - (padding == pad_edge ? 0 : sample - (count - 1));
}

// A real input's spectrum needs only the bins up to the middle of each `period`. The others are
// their mirror images, except where a class of bins is its own.
MK_INLINE bool stands_for_mirror(int bin, int period) {
  return bin != 0 && 2 * bin != period;
}

}  // namespace fft
}  // namespace mk
