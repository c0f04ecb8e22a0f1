// Hands a job's tiles to the threads.
#pragma once

#include "csrc/fft/cpu/plan.h"

namespace mk::fft {

class CpuTransform {
 public:
  explicit CpuTransform(const Job& job);
  CpuTransform(const CpuTransform&) = delete;

  // Transforms a run of the batch, or all of it. The window and filterbank are the job's own.
  void run(CpuArrays arrays, int64_t first, int64_t end) const;
  void run(CpuArrays arrays) const;

 private:
  void run_pass(const CpuPass& pass, const CpuArrays& arrays, const CpuRun& run,
                bool threaded) const;

  Job job_;
  std::shared_ptr<const CpuPlan> plan_;
  std::vector<CpuPass> passes_;
};

// A value for each of n positions, and a spare vector's worth.
std::vector<float> full_window(const Window& window, const float* values, int n);

}  // namespace mk::fft
