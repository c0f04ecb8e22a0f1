// A job's passes on the CPU, with their tables.
#pragma once

#include <deque>
#include <memory>

#include "csrc/fft/cpu/kernel.h"
#include "csrc/fft/cpu/tables.h"
#include "csrc/fft/cpu/tuning.h"

namespace mk::fft {

class Cpu : public Machine {
 public:
  void describe(std::string& key) const override;
  void schedule(LineFft& line_fft, const Situation& situation) const override;
  int64_t charged(int64_t count) const override;
  double scratch_cost(int64_t points) const override;
  int64_t many_lines() const override { return cpu_tuning.many_lines; }
  int longest(bool is_one_of_many) const override;
  int largest_radix() const override { return largest_cpu_radix; }
  int bundle(int64_t neighbours) const override { return neighbours >= 8 ? tile_lines : 1; }
};

// All that depends on a job's length, and not on its arrays.
class CpuPlan {
 public:
  static std::shared_ptr<const CpuPlan> of(const Job& job);

  explicit CpuPlan(const Job& job);
  CpuPlan(CpuPlan&&) = default;
  size_t bytes() const;

  Tree tree;
  std::vector<CpuLineFft> line_ffts;  // one for each pass
  std::shared_ptr<const Floats> weights, filter;

 private:
  CpuLineFft prepare(const LineFft& line_fft);
  const int* cosine_cells(const End& end, const CpuLineFft& line_fft, const int* slots);

  std::deque<Floats> tables_;
  std::deque<std::vector<int>> slots_;
};

}  // namespace mk::fft
