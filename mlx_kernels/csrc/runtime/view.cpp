#include "csrc/runtime/view.h"

#include <numeric>

namespace mk {

static_assert(int(Element::bf16) == int(mx::Dtype::Val::bfloat16) &&
              int(Element::c64) == int(mx::Dtype::Val::complex64));

const ElementInfo& info(Element element) {
  static constexpr ElementInfo table[] = {
      {1, "bool"},   {1, "uint8_t"}, {2, "uint16_t"}, {4, "uint32_t"}, {8, "uint64_t"},
      {1, "int8_t"}, {2, "int16_t"}, {4, "int32_t"},  {8, "int64_t"},  {2, "half"},
      {4, "float"},  {8, nullptr},   {2, "bfloat"},   {8, nullptr}};
  return table[int(element)];
}

mx::Dtype dtype_of(Element element) {
  return mx::Dtype(mx::Dtype::Val(element), info(element).bytes);
}

View::View(const mx::array& array)
    : element(Element(array.dtype().val())),
      shape(array.shape()),
      strides(array.strides()),
      misalignment(misalignment_of(array)) {}

int64_t stride_from_end(const mx::Shape& shape, const mx::Strides& strides, int back) {
  int d = int(shape.size()) - back;
  return d < 0 || shape[d] == 1 ? 0 : strides[d];
}

AxisOrder memory_order(const View& input) {
  AxisOrder order = row_major(input.shape.size());
  // Broadcast axes and those of size 1 say nothing about memory, and keep their places.
  auto placed = [&](int d) { return input.shape[d] > 1 && input.strides[d] != 0; };
  for (size_t i = 0; i < order.size(); i++) {
    for (size_t j = i + 1; j < order.size() && placed(order[i]); j++) {
      if (placed(order[j]) &&
          std::abs(input.strides[order[j]]) > std::abs(input.strides[order[i]])) {
        std::swap(order[i], order[j]);
      }
    }
  }
  return order;
}

AxisOrder row_major(int rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

mx::Strides dense_strides(const mx::Shape& shape, const AxisOrder& order) {
  mx::Strides strides(shape.size(), 1);
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= shape[*axis];
  }
  return strides;
}

}  // namespace mk
