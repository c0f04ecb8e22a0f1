#include "bindings.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "reduce/primitive.h"

namespace mk {

void bind_reduce(nb::module_& module) {
  using namespace reduce;

  // Python checks a call's options once, and keeps one of these for the next like it.
  struct Reduction {
    std::string name;
    Settings settings;
    std::optional<mx::Dtype> dtype;
  };
  nb::class_<Reduction>(module, "Reduction")
      .def(
          "__init__",
          [](Reduction* self, const std::string& name, uint64_t axes, uint32_t ops, int softmax,
             bool keepdims, double ddof, std::optional<mx::Dtype> dtype) {
            new (self) Reduction{name, {axes, ops, Normalize(softmax), keepdims, ddof}, dtype};
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def(
          "apply",
          [](const Reduction& self, const mx::array& a, const std::optional<mx::array>& where,
             nb::handle stream) {
            Settings settings = self.settings;
            if (!settings.takes(Element(a.dtype().val())) ||
                (a.dtype() == mx::complex64 && self.dtype))
              return std::vector<mx::array>();
            self.dtype ? settings.give(Element(self.dtype->val()))
                       : settings.promote(Element(a.dtype().val()));
            const char* name = self.name.c_str();
            return reduce::reduce(name, a, where, settings, stream_for(name, stream, a));
          },
          nb::arg(), nb::arg().none(), nb::arg().none());
}

}  // namespace mk
