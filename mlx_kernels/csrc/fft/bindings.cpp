#include "bindings.h"

#include "fft/transform.h"

namespace mk {

void bind_fft(nb::module_& module) {
  using namespace fft;

  // Python checks a call's options once, and keeps one of these for the next like it.
  nb::class_<TransformSettings>(module, "Fft")
      .def("__init__",
           [](TransformSettings* self, int n, bool real, bool inverse, double scale, int axis, int fixed) {
             new (self) TransformSettings{Direction::usual(n, real, inverse, scale), axis,
                                          inverse ? 0 : fixed, inverse ? fixed : 0};
           })
      .def(
          "apply",
          [](const TransformSettings& self, const mx::array& a, nb::handle stream) {
            return transform(a, self, std::nullopt, stream_for("fft", stream, a));
          },
          nb::arg(), nb::arg().none());
}

}  // namespace mk
