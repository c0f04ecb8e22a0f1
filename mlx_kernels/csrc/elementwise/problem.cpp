#include "csrc/elementwise/problem.h"

#include "csrc/runtime/dims.h"
#include "mlx/utils.h"

namespace mk::elementwise {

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
    for (size_t i = 0; i < inputs.size(); i++)
      dim.strides[i] = stride_from_end(inputs[i].shape, inputs[i].strides, back);
    dim.strides[0] *= parts;
    extend(dims, dim, &Dim::strides);
  }
  return dims;
}

}  // namespace mk::elementwise
