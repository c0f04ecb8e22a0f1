#include "csrc/elementwise/plan.h"

#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/dims.h"

namespace mk::elementwise {

// Chosen by timing the derivatives of the reductions on an H100.
constexpr struct {
  int threads = 256;
  int most_width = 4;                  // neighbours in one access
  int vectors = 4, single_values = 8;  // that a thread has in flight from each input
} tuning;

Plan plan(const Settings& settings, const Views& inputs, const GpuLimits& limits) {
  Dims dims = collapsed_dims(inputs);
  Header header = {size_of(dims), 0, settings.parameters};
  int width = std::min<int64_t>(power_dividing(dims[0].extent), tuning.most_width);
  int count = width == 1 ? tuning.single_values : tuning.vectors;

  Launch launch{"metal/elementwise/elementwise.h", "elementwise::map"};
  std::vector<int> steps;  // for load_stepped
  for (int slot = 0; slot < most_inputs; slot++) {
    int i = slot < int(inputs.size()) ? slot : 0;
    Element element = part_of(inputs[i].element);
    bool aligned = inputs[i].misalignment % (width * info(element).bytes) == 0;
    for (size_t d = 1; d < dims.size(); d++) aligned &= dims[d].strides[i] % width == 0;
    steps.push_back(dims[0].strides[i] == 0 ? 0 : dims[0].strides[i] == 1 && aligned ? 1 : -1);
    launch.config.type(("In" + std::to_string(slot)).c_str(), element);
    launch.bind({{Source::input, i, Access::read, element}});
  }
  launch.bind({{Source::output, 0, Access::create, part_of(settings.out)}});
  launch.config.type("Out", part_of(settings.out))
      .type("Index", header.size < 1 << 30 ? Element::u32 : Element::u64)
      .number("op", settings.op)
      .number("rank", dims.size())
      .number("width", width)
      .number("count", count)
      .list("step", steps);
  launch.threads = tuning.threads;
  launch.params_type = "elementwise::Params<" + std::to_string(dims.size()) + ">";

  int64_t per_group = launch.threads * count * width;
  Plan plan;
  add_launches(plan, launch, ceil_div(header.size, per_group), per_group * memory_work, limits,
               [&](Launch& part, int64_t first_group) {
                 header.first_group = first_group;
                 part.add_params(header);
                 for (const Dim& dim : dims) part.add_params(dim);
               });
  return plan;
}

}  // namespace mk::elementwise
