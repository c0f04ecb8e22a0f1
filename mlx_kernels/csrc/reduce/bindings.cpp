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
  };
  nb::class_<Reduction>(module, "Reduction")
      .def("__init__",
           [](Reduction* self, const std::string& name, uint64_t axes, uint32_t ops, int softmax,
              bool keepdims, double ddof, mx::Dtype sum, mx::Dtype ordered, mx::Dtype real) {
             new (self)
                 Reduction{name,
                           {axes, ops, Normalize(softmax), keepdims, ddof, Element(sum.val()),
                            Element(ordered.val()), Element(real.val())}};
           })
      .def(
          "apply",
          [](const Reduction& self, const mx::array& a, const std::optional<mx::array>& where,
             nb::handle stream) {
            const char* name = self.name.c_str();
            return reduce::reduce(name, a, where, self.settings, stream_for(name, stream, a));
          },
          nb::arg(), nb::arg().none(), nb::arg().none());
}

}  // namespace mk
