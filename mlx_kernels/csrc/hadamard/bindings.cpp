#include <nanobind/ndarray.h>

#include "csrc/bindings.h"
#include "csrc/hadamard/primitive.h"
#include "metal/hadamard/mix.h"

namespace mk {

void bind_hadamard(nb::module_& module) {
  using namespace hadamard;
  using Matrix = nb::ndarray<const int8_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

  // Owned by C++ alone, since the last graph that uses one may end on any thread.
  struct FactorHandle {
    std::shared_ptr<const Factor> factor;
  };
  nb::class_<FactorHandle>(module, "HadamardFactor")
      .def("__init__", [](FactorHandle* self, Matrix matrix) {
        new (self) FactorHandle{std::make_shared<Factor>(matrix.shape(0), matrix.data())};
      });
  module.def("hadamard_small_order_row", &small_order_row);
  module.def(
      "hadamard_transform",
      [](const mx::array& a, const std::optional<mx::array>& signs, const FactorHandle& handle,
         int axis, int length, bool blocked, double scale, bool inverse, nb::handle stream) {
        return transform(a, signs, {handle.factor, axis, length, blocked, scale, inverse},
                         stream_for("hadamard_transform", stream, a));
      },
      nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
      nb::arg().none());
}

}  // namespace mk
