#include "csrc/bindings.h"

#include <nanobind/stl/vector.h>

#include "csrc/select/primitive.h"

namespace mk {

void bind_select(nb::module_& module) {
  using namespace selection;
  // The names open error messages.
  auto define = [&](const char* name, const char* op, Kind kind) {
    module.def(
        name,
        [=](const mx::array& a, std::optional<mx::array> where, int row_axes, int64_t count,
            double share, nb::handle stream) {
          return selection::select(a, where, {kind, row_axes, count, share, false, op},
                                   stream_for(op, stream, a));
        },
        nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  };
  define("topk", "topk", kind_top);
  define("keep_count", "keep_top", kind_keep_count);
  define("keep_mass", "keep_top", kind_keep_mass);
  define("partition", "partition", kind_partition);
  define("argpartition", "argpartition", kind_argpartition);
  define("median", "median", kind_quantile);
  define("quantile", "quantile", kind_quantile);
}

}  // namespace mk
