#include "csrc/fft/cpu/synthesis.h"

#include <cmath>
#include <span>

#include "csrc/fft/cpu/overlap_kernel.h"
#include "csrc/fft/cpu/transform.h"
#include "csrc/fft/cpu/tuning.h"
#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cpu/host_memory.h"
#include "csrc/runtime/cpu/parallel_for.h"

namespace mk::fft {

void run_synthesis(const Synthesis& s, const void* const* inputs, void* signal) {
  const Overlap& shape = s.shape;
  // Few enough for a core's cache, and whole vectors of them.
  int64_t most_frames =
      std::clamp<int64_t>(round_up(cpu_tuning.piece_samples / shape.n, tile_lines),
                          cpu_tuning.fewest_piece_frames, cpu_tuning.most_piece_frames);
  std::vector<Piece> all = s.pieces(shape.n > cpu_tuning.piece_samples ? 8 : most_frames);
  std::vector<float> window =
      full_window(s.windowed ? shape.window : Window{},
                  s.windowed ? static_cast<const float*>(inputs[1]) : nullptr, shape.n);
  float peak = 0, unit = 1;
  if (s.normalizes) {
    for (float weight : window) peak = std::max(peak, std::abs(weight));
    unit = std::ldexp(1.0f, -std::clamp(std::ilogb(peak), -126, 126));
    for (float& weight : window) weight *= unit;
  }
  CpuOverlap overlap = {shape,
                        s.padding,
                        s.normalizes,
                        s.parts(),
                        window.data(),
                        unit,
                        least_envelope * (peak * unit) * (peak * unit),
                        signal,
                        part_of(s.out)};
  CpuTransform transform(s.job);
  parallel_for(all.size(), 8 * (all[0].end_frame - all[0].first_frame) * shape.n,
               [&](int64_t begin, int64_t end) {
                 for (const Piece& piece : std::span(all).subspan(begin, end - begin)) {
                   int64_t count = (piece.end_frame - piece.first_frame) * shape.n * s.parts();
                   auto [low, high] = padded_range(shape, s.padding, piece.begin, piece.end);
                   HostMemory memory(sizeof(float) * (count + 3 * (high - low)));
                   if (count > 0)
                     transform.run({inputs[0], memory.data<float>()}, piece.first_frame,
                                   piece.end_frame);
                   selected_overlap_kernel()(overlap, piece, memory.data<float>(),
                                             memory.data<float>() + count);
                 }
               });
}

}  // namespace mk::fft
