#include "csrc/bindings.h"

#include <nanobind/stl/vector.h>

#include "csrc/attention/primitive.h"

namespace mk {

void bind_attention(nb::module_& module) {
  using namespace attention;
  using Array = std::optional<mx::array>;
  module.def(
      "attention",
      [](const mx::array& q, const mx::array& k, const mx::array& v, Array mask, Array block_mask,
         Array query_segments, Array key_segments, Array sinks, float scale, float softcap,
         int window, int block, bool causal, bool return_lse, nb::handle stream) {
        Arguments arguments{{q, k, v, mask, block_mask, query_segments, key_segments, sinks},
                            {scale, softcap, window, block, 0, causal}};
        // A gradient would need the lse.
        bool is_traced = std::ranges::any_of(arguments.arrays,
                                             [](const Array& a) { return a && a->is_tracer(); });
        arguments.settings.with_lse = return_lse || is_traced;
        return attend(std::move(arguments), stream_for(op_name, stream, q));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
      nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
      nb::arg(), nb::arg().none());
}

}  // namespace mk
