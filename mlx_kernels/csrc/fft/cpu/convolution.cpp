#include "csrc/fft/cpu/convolution.h"

#include "csrc/fft/cpu/direct.h"
#include "csrc/fft/cpu/transform.h"
#include "csrc/fft/cpu/tuning.h"
#include "csrc/runtime/cpu/host_memory.h"

namespace mk::fft {

void run_convolution(const Convolution& c, const Views& views, const void* const* inputs,
                     void* result) {
  if (auto direct = c.as_direct(views)) return run_direct(*direct, inputs, result);
  auto [signal, filter, f] =
      c.jobs(views, {cpu_tuning.comfortable_points, cpu_tuning.past_comfortable});
  follow(filter, CpuPlan::of(signal)->tree);
  HostMemory spectra(size_of(filter.batch) * filter.n * 2 * sizeof(float));
  CpuTransform(filter).run({inputs[f], spectra.data<float>()});
  CpuTransform(signal).run({inputs[1 - f], result, spectra.data<float>()});
}

}  // namespace mk::fft
