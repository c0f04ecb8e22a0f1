// How a threadgroup runs a line FFT: its radices, its threads, and the layout of its memory.
#pragma once

#include "csrc/fft/gpu/tuning.h"
#include "csrc/fft/planning/line_fft.h"
#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::fft {

class Gpu : public Machine {
 public:
  explicit Gpu(const GpuLimits& limits) : limits_(limits) {}

  void describe(std::string& key) const override;
  void schedule(LineFft& line_fft, const Situation& situation) const override;
  // A plan depends only on whether the lines are many, so that a new batch rarely compiles.
  int64_t charged(int64_t count) const override { return count; }
  double scratch_cost(int64_t) const override { return 0; }
  int64_t many_lines() const override { return limits_.cores * 3 / 4; }
  int longest(bool) const override {
    return std::min(32 * limits_.max_threads, gpu_tuning.longest_line);
  }
  bool takes_halves() const override { return true; }
  int bundle(int64_t neighbours) const override {
    return power_below(std::min<int64_t>(neighbours, 16));
  }

 private:
  GpuLimits limits_;
};

// See Stage and Exchange in metal/fft/stages.h.
struct GpuStage {
  int radix, span, butterflies, outputs;
  bool across;
  int pad = 0, pitch = 0;
};

struct Threadgroup {
  std::vector<GpuStage> stages;
  int threads, values, registers;
  bool staged_in, staged_out;
  bool splits;
  int windows, window_slots, staged_pitch;
  int powers, power_pitch;  // in floats
  int waiting;              // in points
  int bytes;

  // Choosing pads by trial takes a while, and a search needs only a bound on their size.
  Threadgroup(const LineFft& line_fft, const Situation& situation, const GpuLimits& limits,
              bool choose_pads);
};

}  // namespace mk::fft
