#include "csrc/quantized/encode.h"

#include <cmath>

#include "csrc/quantized/encode_kernel.h"
#include "csrc/runtime/cpu/parallel_for.h"
#include "csrc/runtime/dims.h"

namespace mk::quantized {

namespace {

struct Runs {
  QuantizeHeader header;
  mx::SmallVector<RunDim> dims;
};

Runs runs_of(const Encoding& encoding, const Views& inputs) {
  auto along = [&](int back) -> RunDim {
    const View &w = inputs[0], &signs = inputs.back();
    return {w.shape.end()[-back], w.strides.end()[-back],
            inputs.size() > 1 ? stride_from_end(signs.shape, signs.strides, back) : 0};
  };
  RunDim row = along(1);
  mx::SmallVector<RunDim> dims = {
      {row.extent / encoded_run, row.stride * encoded_run, row.sign_stride * encoded_run}};
  for (size_t back = 2; back <= inputs[0].shape.size(); back++) {
    // The CPU reads along the first dimension at the stride within a run.
    RunDim dim = along(back);
    if (dim.extent == 1) continue;
    bool continues = dim.stride == dims[0].stride && dim.sign_stride == dims[0].sign_stride;
    if (dims.back().extent == 1 && !continues) {
      dims.push_back(dim);
    } else {
      extend(dims, dim, &RunDim::stride, &RunDim::sign_stride);
    }
  }
  return {{size_of(dims), 0, row.stride, row.sign_stride, float(1 / std::sqrt(encoding.rotation))},
          dims};
}

}  // namespace

Plan plan_encoding(const Encoding& encoding, const Views& inputs, const GpuLimits& limits) {
  Runs runs = runs_of(encoding, inputs);
  auto step = [&](const View& view, int64_t RunDim::* stride) {
    auto is_aligned = [&](RunDim dim) { return dim.*stride * info(view.element).bytes % 16 == 0; };
    return view.strides.back() == 1 && view.misalignment == 0 &&
                   std::ranges::all_of(runs.dims, is_aligned)
               ? 1
               : -1;
  };
  const View &w = inputs[0], &signs = inputs.back();
  Launch launch{"metal/quantized/quantize.h", "quantized::quantize"};
  launch.config.type("T", w.element)
      .type("Sign", signs.element)
      .type("Index", runs.header.runs < 1 << 30 ? Element::u32 : Element::u64)
      .number("rank", runs.dims.size())
      .number("bits", encoding.format.bits)
      .number("group", encoding.format.group)
      .number("rotation", encoding.rotation)
      .number("step", step(w, &RunDim::stride))
      .number("sign_step", step(signs, &RunDim::sign_stride))
      .flag("has_signs", inputs.size() > 1);
  launch.bind({{Source::input, 0, Access::read, w.element},
               {Source::input, int(inputs.size()) - 1, Access::read, signs.element},
               {Source::output, 0, Access::create, Element::u32},
               {Source::output, 1, Access::create, w.element},
               {Source::output, 2, Access::create, w.element}});
  launch.threads = 128;
  launch.params_type = "quantized::QuantizeParams<" + std::to_string(runs.dims.size()) + ">";
  Plan plan;
  add_launches(plan, launch, ceil_div(runs.header.runs, launch.threads),
               launch.threads * encoded_run * memory_work, limits,
               [&](Launch& part, int64_t first_group) {
                 runs.header.first_group = first_group;
                 part.add_params(runs.header);
                 for (const RunDim& dim : runs.dims) part.add_params(dim);
               });
  return plan;
}

void encode_on_cpu(const Encoding& encoding, const Views& views, const void* const* inputs,
                   void* const* outputs) {
  Runs runs = runs_of(encoding, views);
  EncodeJob job = {inputs[0],
                   views.size() > 1 ? inputs[1] : nullptr,
                   outputs,
                   views[0].element,
                   views.back().element,
                   encoding.format,
                   encoding.rotation,
                   runs.header,
                   runs.dims.data(),
                   int(runs.dims.size())};
  parallel_for(ceil_div(runs.header.runs * encoded_run, largest_rotation), 2 * largest_rotation,
               [&](int64_t begin, int64_t end) { selected_encode_kernel()(job, begin, end); });
}

}  // namespace mk::quantized
