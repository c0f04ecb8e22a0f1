#include "csrc/fft/gpu/convolution.h"

#include "csrc/fft/gpu/direct.h"
#include "csrc/fft/gpu/plan.h"
#include "csrc/fft/gpu/schedule.h"
#include "csrc/fft/gpu/tuning.h"

namespace mk::fft {

Plan plan_convolution(const Convolution& c, const Views& inputs, const GpuLimits& limits) {
  if (auto direct = c.as_direct(inputs)) return plan_direct(*direct, limits);
  auto [signal, filter, f] = c.jobs(
      inputs,
      {limits.max_threads * gpu_tuning.comfortable_thread_points, gpu_tuning.past_comfortable});
  follow(filter, choose_tree(signal, Gpu(limits)));
  auto input = [&](int i) { return binding_of(Source::input, i, Access::read, inputs[i].element); };
  Plan plan;
  Binding spectra = add_scratch(plan, Element::c64, size_of(filter.batch) * filter.n);
  GpuTransform(plan, filter, {input(f), spectra}, limits).add();
  spectra.access = Access::read;
  GpuTransform(plan, signal,
               {input(1 - f), binding_of(Source::output, 0, Access::update, c.out), spectra},
               limits)
      .add();
  create_on_first_use(plan);
  return plan;
}

}  // namespace mk::fft
