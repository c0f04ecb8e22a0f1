#include "csrc/bindings.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "csrc/reduce/norm.h"

namespace mk {

void bind_reduce(nb::module_& module) {
  using namespace reduce;

  nb::enum_<Operator> names(module, "Operator", nb::is_arithmetic());
  names.value("sum", op_sum).value("prod", op_prod).value("min", op_min).value("max", op_max);
  names.value("absmax", op_absmax).value("all", op_all).value("any", op_any);
  names.value("argmin", op_argmin).value("argmax", op_argmax).value("mean", op_mean);
  names.value("var", op_var).value("std", op_std).value("logsumexp", op_logsumexp);
  nb::enum_<Epilogue>(module, "Epilogue")
      .value("softmax", plain_softmax)
      .value("log_softmax", log_softmax);

  module.def(
      "norm",
      [](bool centres, const mx::array& x, const std::optional<mx::array>& weight,
         const std::optional<mx::array>& bias, double eps, nb::handle stream) {
        return norm(centres ? layer_norm : rms_norm, x, weight, bias, eps,
                    stream_for(centres ? "layer_norm" : "rms_norm", stream, x));
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg().none());

  // Python checks a call's options once, and keeps one of these for the next like it.
  struct Reduction {
    std::string name;
    Settings settings;
    std::optional<mx::Dtype> dtype;
  };
  nb::class_<Reduction>(module, "Reduction")
      .def(
          "__init__",
          [](Reduction* self, const std::string& name, uint64_t axes, uint32_t ops,
             std::optional<Epilogue> epilogue, bool keepdims, double ddof,
             std::optional<mx::Dtype> dtype) {
            new (self)
                Reduction{name, {axes, ops, epilogue.value_or(no_epilogue), keepdims, ddof}, dtype};
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none())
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
