#include "csrc/bindings.h"

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "csrc/attention/primitive.h"

namespace mk {

void bind_attention(nb::module_& module) {
  using namespace attention;
  using Array = std::optional<mx::array>;
  using Packing =
      std::tuple<mx::array, mx::array, mx::array, mx::array, quantized::Format, quantized::Format>;
  module.def(
      "attention",
      [](const mx::array& q, const mx::array& k, const mx::array& v, Array mask, Array block_mask,
         Array query_segments, Array key_segments, Array sinks, Array indices, float scale,
         float softcap, int window, int block, bool causal, bool return_lse,
         std::optional<Packing> packing, nb::handle stream) {
        Arguments arguments{
            {q, k, v, mask, block_mask, query_segments, key_segments, sinks, indices},
            {scale, softcap, window, block, 0, causal}};
        if (auto& in = arguments.arrays; packing) {
          std::tie(in[role_k_scales], in[role_k_biases], in[role_v_scales], in[role_v_biases],
                   arguments.settings.key_format, arguments.settings.value_format) = *packing;
        }
        // A gradient would need the lse.
        bool is_traced = std::ranges::any_of(arguments.arrays,
                                             [](const Array& a) { return a && a->is_tracer(); });
        arguments.settings.with_lse = return_lse || is_traced;
        mx::Stream chosen = stream_for(arguments.settings.op(), stream, q);
        return attend(std::move(arguments), chosen);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
      nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
}

}  // namespace mk
