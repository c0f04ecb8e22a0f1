#include "fft/synthesis.h"

#include <cmath>
#include <span>

#include "fft/cpu.h"
#include "fft/overlap_kernel.h"
#include "fft/plan.h"
#include "runtime/arithmetic.h"
#include "runtime/host_memory.h"
#include "runtime/parallel.h"

namespace mk::fft {

// Up to these sizes, finding the window's peak in every threadgroup costs less than a launch.
constexpr int64_t longest_searched_window = 4096, most_searching_samples = 1 << 20;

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

Plan Synthesis::plan(const GpuLimits& limits) const {
  std::vector<Piece> all =
      pieces(std::max<int64_t>((64 << 20) / (int64_t(4) * parts() * shape.n), 1));
  int64_t most = 1;
  for (const Piece& piece : all) most = std::max(most, piece.end_frame - piece.first_frame);
  Plan plan;
  Binding frames = add_scratch(plan, job.out.element, most * shape.n);
  GpuTransform transform(
      plan, job, {binding_of(Source::input, 0, Access::read, job.in.element), frames}, limits);

  int width = power_dividing(4 / parts() | shape.n | shape.hop | shape.pad | shape.window.start |
                             shape.window.count);
  Launch launch{"fft/overlap.h", "fft::overlap_add"};
  launch.config.type("Out", part_of(out))
      .number("parts", parts())
      .number("width", width)
      .number("padding", padding)
      .flag("normalizes", normalizes)
      .flag("windowed", windowed);
  Binding window = windowed ? Binding{Source::input, 1, Access::read, Element::f32} : frames,
          peaks = window;
  launch.threads = 256;
  launch.threadgroup_bytes = launch.threads / 32 * sizeof(float);
  int64_t samples = size_of(job.batch) / shape.frames * shape.length;
  bool knows_peak =
      normalizes && windowed &&
      (shape.window.count > longest_searched_window || samples > most_searching_samples);
  launch.config.flag("knows_peak", knows_peak);
  if (knows_peak) {
    // More than one value, since MLX keeps the smallest CUDA buffers in the host's memory.
    peaks = add_scratch(plan, Element::f32, 64);
    Launch search{launch.file, "fft::window_peak", {}, 1, launch.threads, launch.threadgroup_bytes};
    search.bind({window, peaks});
    search.params_type = "fft::Window";
    search.add_params(shape.window);
    plan.launches.push_back(search);
    peaks.access = Access::read;
  }
  launch.bind({frames, window, peaks, binding_of(Source::output, 0, Access::update, out)});
  launch.registers = 32;
  launch.params_type = "fft::OverlapParams";
  for (const Piece& piece : all) {
    transform.add(piece.first_frame, piece.end_frame);
    int64_t groups =
        ceil_div(piece.rows * ceil_div(piece.end - piece.begin, width), launch.threads);
    add_launches(plan, launch, groups,
                 launch.threads * width * ceil_div(shape.n, shape.hop) * memory_work, limits,
                 [&](Launch& part, int64_t first) {
                   part.add_params(OverlapParams{shape, piece, uint32_t(first)});
                 });
  }
  create_on_first_use(plan);
  return plan;
}

void Synthesis::run_on_cpu(const void* const* inputs, void* signal) const {
  // Few enough for a core's cache, and whole vectors of them.
  int64_t most_frames = std::clamp<int64_t>(round_up((1 << 16) / shape.n, tile_lines), 48, 512);
  std::vector<Piece> all = pieces(shape.n > 1 << 16 ? 8 : most_frames);
  std::vector<float> window =
      full_window(windowed ? shape.window : Window{},
                  windowed ? static_cast<const float*>(inputs[1]) : nullptr, shape.n);
  float peak = 0, unit = 1;
  if (normalizes) {
    for (float weight : window) peak = std::max(peak, std::abs(weight));
    unit = std::ldexp(1.0f, -std::clamp(std::ilogb(peak), -126, 126));
    for (float& weight : window) weight *= unit;
  }
  CpuOverlap overlap = {shape,
                        padding,
                        normalizes,
                        parts(),
                        window.data(),
                        unit,
                        least_envelope * (peak * unit) * (peak * unit),
                        signal,
                        part_of(out)};
  CpuTransform transform(job);
  parallel_for(all.size(), 8 * (all[0].end_frame - all[0].first_frame) * shape.n,
               [&](int64_t begin, int64_t end) {
                 for (const Piece& piece : std::span(all).subspan(begin, end - begin)) {
                   int64_t count = (piece.end_frame - piece.first_frame) * shape.n * parts();
                   auto [low, high] = padded_range(shape, padding, piece.begin, piece.end);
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
