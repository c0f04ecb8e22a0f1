#include "runtime/view.h"

#include "mlx/backend/common/utils.h"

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

mx::Strides dense_strides(const mx::Shape& shape, std::span<const int> order) {
  mx::Strides strides(shape.size(), 1);
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= shape[*axis];
  }
  return strides;
}

void set_strides(mx::array& array, const mx::Strides& strides) {
  if (strides == array.strides()) return;
  auto [size, by_rows, by_columns] = mx::check_contiguity(array.shape(), strides);
  array.copy_shared_buffer(array, strides, {true, by_rows, by_columns}, size);
}

}  // namespace mk
