#include "csrc/bindings.h"

#include "csrc/matmul/ops/primitive.h"
#include "csrc/matmul/ops/quantized_arguments.h"
#include "csrc/matmul/ops/token_guard.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk {

namespace {

using Optional = std::optional<mx::array>;

// The axes that make vectors into matrices are added here, where a small call does not feel them.
mx::array product(const char* op, matmul::Arguments arguments, nb::handle choice) {
  using namespace matmul;
  Optional &a = arguments.arrays[role_a], &b = arguments.arrays[role_b];
  mx::Stream stream = stream_for(op, choice, *a);
  bool from_vector = a->ndim() == 1, by_vector = b->ndim() == 1;
  arguments.settings.op = op;
  if (by_vector) b = mx::expand_dims(*b, 1, stream);
  for (int role = 0; role < role_a_index; role++) {
    Optional& array = arguments.arrays[role];
    if (array && array->ndim() < 2) array = with_rank(*array, 2, 0, stream);
    // An index counts over all batch axes.
    bool is_indexed = arguments.arrays[role == role_a ? role_a_index : role_b_index].has_value();
    if (array && is_indexed && array->ndim() != 3)
      array = array->ndim() < 3 ? mx::expand_dims(*array, 0, stream)
                                : mx::flatten(*array, 0, -3, stream);
  }
  mx::array result = block_masked_mm(std::move(arguments), stream);
  if (from_vector) result = mx::squeeze(result, -2, stream);
  return by_vector ? mx::squeeze(result, -1, stream) : result;
}

mx::array quantized_product(const char* op, matmul::Arguments arguments, quantized::Format format,
                            bool transposed, const Optional& global_scale, nb::handle choice) {
  arguments.settings.op = op;
  arguments.settings.format = format;
  arguments.settings.transposed = transposed;
  settle_quantized(arguments, global_scale,
                   stream_for(op, choice, *arguments.arrays[matmul::role_a]));
  return product(op, std::move(arguments), choice);
}

}  // namespace

void bind_matmul(nb::module_& module) {
  using namespace matmul;

  module.def(
      "matmul",
      [](const mx::array& a, const mx::array& b, nb::handle stream) {
        return product("matmul", {{a, b}, {{128, 128, 128}}}, stream);
      },
      nb::arg(), nb::arg(), nb::arg().none());

  module.def(
      "block_masked_mm",
      [](const mx::array& a, const mx::array& b, int block, Optional out, Optional lhs,
         Optional rhs, double fill, nb::handle stream) {
        return product("block_masked_mm", {{a, b, out, lhs, rhs}, {{block, block, block}, fill}},
                       stream);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
      nb::arg(), nb::arg().none());

  module.def(
      "gather_mm",
      [](const mx::array& a, const mx::array& b, Optional lhs, Optional rhs, bool sorted,
         nb::handle stream) {
        Arguments arguments{{a, b}, {{128, 128, 128}}};
        arguments.arrays[role_a_index] = lhs, arguments.arrays[role_b_index] = rhs;
        arguments.settings.sorted = sorted;
        return product("gather_mm", std::move(arguments), stream);
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg().none());

  module.def(
      "quantized_matmul",
      [](const mx::array& x, const mx::array& w, const mx::array& scales, Optional biases,
         const quantized::Format& format, bool transposed, int block, Optional mask,
         nb::handle stream) {
        Arguments arguments{{x, w, {}, {}, mask, {}, scales, biases}, {{block, block, block}}};
        return quantized_product("quantized_matmul", std::move(arguments), format, transposed, {},
                                 stream);
      },
      nb::arg().noconvert(), nb::arg().noconvert(), nb::arg().noconvert(),
      nb::arg().none().noconvert(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
      nb::arg().none());

  module.def(
      "gather_qmm",
      [](const mx::array& x, const mx::array& w, const mx::array& scales, Optional biases,
         Optional global_scale, const quantized::Format& format, bool transposed, Optional lhs,
         Optional rhs, bool sorted, nb::handle stream) {
        Arguments arguments{{x, w, {}, {}, {}, {}, scales, biases, lhs, rhs}, {{128, 128, 128}}};
        arguments.settings.sorted = sorted;
        return quantized_product("gather_qmm", std::move(arguments), format, transposed,
                                 global_scale, stream);
      },
      nb::arg().noconvert(), nb::arg().noconvert(), nb::arg().noconvert(),
      nb::arg().none().noconvert(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none(),
      nb::arg().none(), nb::arg(), nb::arg().none());

  module.def("guard_token_count", [](const mx::array& x, bool one_token) {
    return guard_token_count(x, one_token, stream_for("accelerate", nb::none(), x));
  });

  module.def(
      "masked_gemv",
      [](const mx::array& mat, const mx::array& vec, int rows, int columns, Optional out,
         Optional of_mat, Optional of_vec, Optional thresholds, double threshold,
         nb::handle choice) {
        mx::Stream stream = stream_for("masked_gemv", choice, mat);
        Arguments arguments = {{mat, vec, out, of_mat, of_vec, thresholds},
                               {{rows, 1, columns}, 0, threshold}};
        arguments.settings.vectors = true;
        arguments.settings.op = "masked_gemv";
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
