// A job's launches on a GPU.
#pragma once

#include "csrc/fft/planning/tree.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::fft {

// A job's arrays. Those that it does not have are not looked at.
struct Bindings {
  Binding in, out, filter, window, bank;
};

// Complex arrays are bound as floats.
Binding binding_of(Source source, int index, Access access, Element element);
Binding add_scratch(Plan& plan, Element element, int64_t size);

class GpuTransform {
 public:
  GpuTransform(Plan& plan, const Job& job, Bindings arrays, const GpuLimits& limits);
  // Adds the launches for a run of the batch, or for all of it.
  void add(int64_t first, int64_t end);
  void add() { add(0, size_of(job_.batch)); }

 private:
  Plan& plan_;
  Job job_;
  GpuLimits limits_;
  Tree tree_;
  std::vector<Pass> passes_;
  std::vector<Launch> launches_;
  int64_t piece_;  // transforms that go through scratch at a time
};

// Plans bind all that they write as updated. This has the first launch to use each create it.
void create_on_first_use(Plan& plan);

}  // namespace mk::fft
