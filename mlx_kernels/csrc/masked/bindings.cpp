#include "bindings.h"

#include "masked/primitive.h"
#include "mlx/ops.h"
#include "runtime/op.h"

namespace mk {

// The axes that make vectors into matrices are added here, where a small call does not feel them.
void bind_masked(nb::module_& module) {
  using namespace masked;
  using Optional = std::optional<mx::array>;

  module.def(
      "block_masked_mm",
      [](const mx::array& a, const mx::array& b, int block, Optional out, Optional lhs,
         Optional rhs, double fill, nb::handle choice) {
        mx::Stream stream = stream_for("block_masked_mm", choice, a);
        Arguments arguments = {
            {a, b.ndim() == 1 ? mx::expand_dims(b, 1, stream) : b, out, lhs, rhs},
            {{block, block, block}, fill}};
        for (Optional& array : arguments.arrays) {
          if (array && array->ndim() < 2) array = with_rank(*array, 2, 0, stream);
        }
        mx::array result = block_masked_mm(std::move(arguments), stream);
        if (a.ndim() == 1) result = mx::squeeze(result, -2, stream);
        return b.ndim() == 1 ? mx::squeeze(result, -1, stream) : result;
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
      nb::arg(), nb::arg().none());

  module.def(
      "masked_gemv",
      [](const mx::array& mat, const mx::array& vec, int rows, int columns, Optional out,
         Optional of_mat, Optional of_vec, Optional thresholds, double threshold,
         nb::handle choice) {
        mx::Stream stream = stream_for("masked_gemv", choice, mat);
        Arguments arguments = {{mat, vec, out, of_mat, of_vec, thresholds},
                               {{rows, 1, columns}, 0, threshold}};
        arguments.settings.vectors = true;
        for (int role = 0; role < roles; role++) {
          Optional& array = arguments.arrays[role];
          size_t rank = 2 - arguments.settings.is_vector(role);
          if (array && array->ndim() < rank) array = with_rank(*array, rank, 0, stream);
        }
        mx::array result = masked_gemv(std::move(arguments), stream);
        return mat.ndim() == 1 ? mx::squeeze(result, -1, stream) : result;
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
      nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg().none());
}

}  // namespace mk
