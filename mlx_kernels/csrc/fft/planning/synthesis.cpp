#include "csrc/fft/planning/synthesis.h"

#include "csrc/fft/planning/padded_range.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::fft {

// Pieces are whole rows, or parts of one. Those transform again the frames that they share.
std::vector<Piece> Synthesis::pieces(int64_t most_frames) const {
  std::vector<Piece> pieces;
  int64_t rows = size_of(job.batch) / shape.frames, most_samples = 1 << 30;
  if (shape.frames <= most_frames && shape.length <= most_samples) {
    int64_t together = std::min(most_frames / shape.frames, most_samples / shape.length);
    for (int64_t row = 0; row < rows; row += together) {
      int64_t count = std::min(together, rows - row);
      pieces.push_back(
          {row, count, row * shape.frames, (row + count) * shape.frames, 0, shape.length});
    }
    return pieces;
  }
  int64_t shared = ceil_div(shape.n, shape.hop);
  int64_t span = std::min(std::max(most_frames - shared, shared) * shape.hop, most_samples);
  for (int64_t row = 0; row < rows; row++) {
    for (int64_t begin = 0; begin < shape.length; begin += span) {
      int64_t end = std::min<int64_t>(begin + span, shape.length);
      auto [low, high] = padded_range(shape, padding, begin, end);
      int64_t first = std::clamp<int64_t>(ceil_div(low - shape.n + 1, shape.hop), 0, shape.frames);
      int64_t stop = std::clamp<int64_t>(ceil_div(high, shape.hop), first, shape.frames);
      pieces.push_back(
          {row, 1, row * shape.frames + first, row * shape.frames + stop, int(begin), int(end)});
    }
  }
  return pieces;
}

}  // namespace mk::fft
