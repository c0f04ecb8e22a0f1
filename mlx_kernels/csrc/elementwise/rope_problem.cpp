#include "csrc/elementwise/rope_problem.h"

#include "csrc/elementwise/rope_kernel.h"
#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cpu/parallel_for.h"
#include "csrc/runtime/dims.h"

namespace mk::rope {

namespace {

using Dims = mx::SmallVector<Dim, 6>;

// As Params lists them.
Dims dims_of(const Settings& settings, const Views& inputs) {
  const View& x = inputs[role_x];
  mx::Strides out = result_strides(x);
  auto along = [&](int axis) {
    Dim dim{x.shape[axis], {x.strides[axis], 0, 0, out[axis]}};
    for (Role role : {role_offset, role_freqs}) {
      const View& view = inputs[role];
      int axes = role == role_offset ? view.shape.size() : settings.leading;
      if (axis < axes && view.shape[axis] > 1) dim.strides[role] = view.strides[axis];
    }
    return dim;
  };
  int rank = x.shape.size();
  bool shares_angles = along(rank - 3).strides[role_offset] == 0;
  Dims dims = {along(rank - 1), shares_angles ? along(rank - 3) : Dim{1}, along(rank - 2)}, others;
  dims[0].strides[role_freqs] = inputs[role_freqs].strides.back();
  for (int axis = rank - 3 - shares_angles; axis >= 0; axis--) {
    if (x.shape[axis] > 1) extend(others, along(axis), &Dim::strides);
  }
  dims.insert(dims.end(), others.begin(), others.end());
  return dims;
}

Header header_of(const Settings& settings) {
  float rate = settings.rate;
  return {0, 0, rate, float(settings.rate - rate), settings.direction};
}

// Chosen by timing the `layer_parts` benchmark on an H100.
constexpr struct {
  int threads = 128, most_width = 4, heads = 4;
} tuning;

}  // namespace

mx::Strides result_strides(const View& x) {
  AxisOrder order = memory_order(x);
  return dense_strides(x.shape,
                       order.back() + 1 == int(order.size()) ? order : row_major(order.size()));
}

Plan plan(const Settings& settings, const Views& inputs, const GpuLimits& limits) {
  Dims dims = dims_of(settings, inputs);
  const View& x = inputs[role_x];
  int size = dims[0].extent, width = power_dividing(tuning.most_width | settings.pairs | size);
  int heads = std::min<int64_t>(tuning.heads, dims[1].extent);
  bool aligned =
      dims[0].strides[role_x] == 1 && x.misalignment % (width * info(x.element).bytes) == 0;
  for (size_t d = 1; d < dims.size(); d++)
    aligned &= dims[d].extent == 1 || dims[d].strides[role_x] % width == 0;
  Header header = header_of(settings);
  header.units = size_of(dims) / size / dims[1].extent * ceil_div(dims[1].extent, heads) *
                 ((size - settings.pairs) / width);

  Launch launch{"metal/elementwise/rope.h", "rope::rotate"};
  launch.config.type("T", x.element)
      .type("Offset", inputs[role_offset].element)
      .type("Freq", inputs[role_freqs].element)
      .type("Index", header.units < 1 << 30 ? Element::u32 : Element::u64)
      .number("rank", dims.size())
      .number("size", size)
      .number("pairs", settings.pairs)
      .number("width", width)
      .number("heads", heads)
      .number("step", aligned ? 1 : -1)
      .flag("traditional", settings.traditional)
      .flag("has_freqs", settings.has_freqs);
  for (int i = 0; i < role_out; i++)
    launch.bind({{Source::input, i, Access::read, inputs[i].element}});
  launch.bind({{Source::output, 0, Access::create, x.element}});
  launch.threads = tuning.threads;
  launch.params_type = "rope::Params<" + std::to_string(dims.size()) + ">";
  Plan plan;
  add_launches(plan, launch, ceil_div(header.units, launch.threads),
               2 * launch.threads * heads * width * memory_work, limits,
               [&](Launch& part, int64_t first_group) {
                 header.first_group = first_group;
                 part.add_params(header);
                 for (const Dim& dim : dims) part.add_params(dim);
               });
  return plan;
}

void run_on_cpu(const Settings& settings, const Views& views, const void* const* inputs,
                void* const* outputs) {
  Dims dims = dims_of(settings, views);
  CpuJob job = {{inputs[0], inputs[1], inputs[2], outputs[0]},
                {views[0].element, views[1].element, views[2].element},
                header_of(settings),
                dims.data(),
                int(dims.size()),
                settings.pairs,
                settings.traditional,
                settings.has_freqs};
  int64_t values = dims[0].extent * dims[1].extent;
  parallel_for(size_of(dims) / values, values + 4 * settings.pairs,
               [&](int64_t begin, int64_t end) {
                 void* scratch =
                     thread_scratch(scratch_rows * scratch_pitch(dims[0].extent) * sizeof(float));
                 selected_rope_kernel()(job, begin, end, static_cast<float*>(scratch));
               });
}

}  // namespace mk::rope
