// An evaluated array's layout, which is all that a planner sees of it.
#pragma once

#include "csrc/runtime/element.h"
#include "mlx/array.h"

namespace mk {

namespace mx = mlx::core;

// No kernel asks for more alignment than this.
constexpr int max_alignment = 16;

// Bytes past a multiple of max_alignment.
inline int misalignment_of(const mx::array& array) {
#ifdef __APPLE__
  // A Metal buffer may be another library's memory, at any address.
  return array.size() == 0 ? 0 : uintptr_t(array.data<char>()) % max_alignment;
#else
  // Asking CUDA's for their address would move them to the host.
  return array.offset() % max_alignment;
#endif
}

struct View {
  Element element;
  mx::Shape shape;
  mx::Strides strides;
  int misalignment;

  explicit View(const mx::array& array);
};

using Views = std::vector<View>;

// The stride along axis -back, or 0 where the array would be broadcast.
int64_t stride_from_end(const mx::Shape& shape, const mx::Strides& strides, int back);

// Axes as they lie in memory, outermost first.
using AxisOrder = mx::SmallVector<int>;
AxisOrder memory_order(const View& input);
AxisOrder row_major(int rank);

mx::Strides dense_strides(const mx::Shape& shape, const AxisOrder& order);
inline mx::Strides row_major_strides(const mx::Shape& shape) {
  return dense_strides(shape, row_major(shape.size()));
}

mx::Dtype dtype_of(Element element);

// Kernels take a complex array as floats.
inline Element part_of(Element element) {
  return element == Element::c64 ? Element::f32 : element;
}
inline int part_count(Element element) {
  return element == Element::c64 ? 2 : 1;
}

}  // namespace mk
