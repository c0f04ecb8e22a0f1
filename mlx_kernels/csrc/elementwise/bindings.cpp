#include "csrc/bindings.h"

#include <nanobind/stl/variant.h>

#include "csrc/elementwise/gate.h"
#include "csrc/elementwise/ops.h"
#include "csrc/elementwise/rope.h"
#include "csrc/runtime/graph/op.h"

namespace mk {

void bind_elementwise(nb::module_& module) {
  using Array = const mx::array&;
  module.def(
      "gate",
      [](Array gate, Array x, float a, float b, float limit, float shift,
         std::optional<mx::Dtype> given, nb::handle stream) {
        for (int back = 1; back <= int(std::min(gate.ndim(), x.ndim())); back++) {
          if (gate.shape(-back) != x.shape(-back) && gate.shape(-back) != 1 && x.shape(-back) != 1)
            refuse("swiglu", "gate and x must broadcast, got shapes ", gate.shape(), " and ",
                   x.shape(), ".");
        }
        mx::Dtype dtype = given.value_or(mx::promote_types(gate.dtype(), x.dtype()));
        return elementwise::gate(gate, x, {a, b, limit, shift}, dtype,
                                 stream_for("swiglu", stream, dtype == gate.dtype() ? gate : x));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
      nb::arg().none());
  module.def(
      "add",
      [](Array a, Array b, float of_a, float of_b, nb::handle stream) {
        mx::Dtype dtype = mx::promote_types(a.dtype(), b.dtype());
        return elementwise::add(a, b, of_a, of_b, dtype,
                                stream_for("add", stream, dtype == a.dtype() ? a : b));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def(
      "rope",
      [](Array x, int dims, bool traditional, std::optional<double> base, double scale,
         const std::variant<int, mx::array>& offset, const std::optional<mx::array>& freqs,
         nb::handle stream) {
        // An array, so that a new position needs no new plan.
        mx::array start = offset.index() ? std::get<1>(offset) : mx::array(std::get<0>(offset));
        return rope::rope(x, dims, traditional, base, scale, start, freqs,
                          stream_for("rope", stream, x));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none(),
      nb::arg().none());
}

}  // namespace mk
