#include "scaled_gap/plan.h"

#include "mlx/utils.h"
#include "runtime/arithmetic.h"

namespace mk::scaled_gap {

namespace {

std::pair<mx::Shape, AxisOrder> result_layout(const Views& inputs) {
  mx::Shape shape;
  for (const View& input : inputs) shape = mx::broadcast_shapes(shape, input.shape);
  return {shape, shape == inputs[0].shape ? memory_order(inputs[0]) : row_major(shape.size())};
}

}  // namespace

mx::Strides result_strides(const Views& inputs) {
  return std::apply(dense_strides, result_layout(inputs));
}

Dims collapsed_dims(const Views& inputs) {
  auto [shape, order] = result_layout(inputs);
  int parts = part_count(inputs[0].element);
  Dims dims = {Dim{parts, {parts - 1}}};
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    int back = shape.size() - *axis;
    Dim dim{shape[*axis]};
    for (int i = 0; i < 3; i++)
      dim.strides[i] = stride_from_end(inputs[i].shape, inputs[i].strides, back);
    dim.strides[0] *= parts;
    extend(dims, dim, &Dim::strides);
  }
  return dims;
}

Plan plan(const Views& inputs, Element out, Parts parts, const GpuLimits& limits) {
  Dims dims = collapsed_dims(inputs);
  Header header = {size_of(dims), 0, parts.exponent};
  int width = std::min<int64_t>(power_dividing(dims[0].extent), 4), count = width == 1 ? 8 : 4;
  auto step = [&](int i) {
    bool aligned = inputs[i].misalignment % (width * info(part_of(inputs[i].element)).bytes) == 0;
    for (size_t d = 1; d < dims.size(); d++) aligned &= dims[d].strides[i] % width == 0;
    return dims[0].strides[i] == 0 ? 0 : dims[0].strides[i] == 1 && aligned ? 1 : -1;
  };

  Launch launch{"scaled_gap/elementwise.h", "scaled_gap::elementwise"};
  launch.config.type("A", part_of(inputs[0].element))
      .type("B", inputs[1].element)
      .type("Factor", inputs[2].element)
      .type("Out", part_of(out))
      .type("Index", header.size < 1 << 30 ? Element::u32 : Element::u64)
      .flag("subtracts", parts.subtracts)
      .flag("scales", parts.scales)
      .flag("selects", inputs[2].element == Element::boolean)
      .flag("weighs", parts.exponent != 0)
      .number("rank", dims.size())
      .number("width", width)
      .number("count", count)
      .number("a_step", step(0))
      .number("b_step", step(1))
      .number("c_step", step(2));
  launch.threads = 256;
  for (int i = 0; i < 3; i++)
    launch.bind({{Source::input, i, Access::read, part_of(inputs[i].element)}});
  launch.bind({{Source::output, 0, Access::create, part_of(out)}});
  launch.params_type = "scaled_gap::Params<" + std::to_string(dims.size()) + ">";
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

}  // namespace mk::scaled_gap
