#include "csrc/fft/gpu/synthesis.h"

#include "csrc/fft/gpu/plan.h"
#include "csrc/fft/gpu/tuning.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::fft {

Plan plan_synthesis(const Synthesis& s, const GpuLimits& limits) {
  const Job& job = s.job;
  const Overlap& shape = s.shape;
  std::vector<Piece> all = s.pieces(
      std::max<int64_t>(gpu_tuning.frame_scratch_bytes / (int64_t(4) * s.parts() * shape.n), 1));
  int64_t most = 1;
  for (const Piece& piece : all) most = std::max(most, piece.end_frame - piece.first_frame);
  Plan plan;
  Binding frames = add_scratch(plan, job.out.element, most * shape.n);
  GpuTransform transform(
      plan, job, {binding_of(Source::input, 0, Access::read, job.in.element), frames}, limits);

  int width = power_dividing(4 / s.parts() | shape.n | shape.hop | shape.pad | shape.window.start |
                             shape.window.count);
  Launch launch{"metal/fft/overlap.h", "fft::overlap_add"};
  launch.config.type("Out", part_of(s.out))
      .number("parts", s.parts())
      .number("width", width)
      .number("padding", s.padding)
      .flag("normalizes", s.normalizes)
      .flag("windowed", s.windowed);
  Binding window = s.windowed ? Binding{Source::input, 1, Access::read, Element::f32} : frames,
          peaks = window;
  launch.threads = 256;
  launch.threadgroup_bytes = launch.threads / 32 * sizeof(float);
  int64_t samples = size_of(job.batch) / shape.frames * shape.length;
  bool knows_peak = s.normalizes && s.windowed &&
                    (shape.window.count > gpu_tuning.longest_searched_window ||
                     samples > gpu_tuning.most_searching_samples);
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
  launch.bind({frames, window, peaks, binding_of(Source::output, 0, Access::update, s.out)});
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

}  // namespace mk::fft
