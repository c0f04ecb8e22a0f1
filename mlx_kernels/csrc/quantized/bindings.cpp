#include "csrc/bindings.h"

#include <nanobind/stl/vector.h>

#include "csrc/quantized/encode_kernel.h"
#include "csrc/quantized/quantize.h"

namespace mk {

void bind_quantized(nb::module_& module) {
  using namespace quantized;
  nb::enum_<Coding>(module, "Coding")
      .value("affine", affine)
      .value("mx_float", mx_float)
      .value("nv_float", nv_float);
  nb::class_<Format>(module, "Format").def(nb::init<Coding, int, int>());
  module.attr("largest_rotation") = largest_rotation;
  module.def(
      "quantize",
      [](const mx::array& w, std::optional<mx::array> signs, Format format, int rotation,
         nb::handle stream) {
        return quantize(w, signs, {format, rotation}, stream_for("quantize", stream, w));
      },
      nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace mk
