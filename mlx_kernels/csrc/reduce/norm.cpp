#include "csrc/reduce/norm.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/broadcast/sum_to.h"
#include "csrc/elementwise/ops.h"
#include "csrc/reduce/rows.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::reduce {

mx::array norm(Epilogue kind, const mx::array& x, const std::optional<mx::array>& weight,
               const std::optional<mx::array>& bias, double eps, mx::Stream stream) {
  const char* name = kind == rms_norm ? "rms_norm" : "layer_norm";
  if (x.ndim() == 0) refuse(name, "x must have at least one axis.");
  mx::Dtype dtype = x.dtype();
  for (auto [what, operand] : {std::pair("weight", &weight), {"bias", &bias}}) {
    if (!*operand) continue;
    if ((*operand)->shape() != mx::Shape{x.shape(-1)})
      refuse(name, what, " has shape ", (*operand)->shape(), ", but must have shape (", x.shape(-1),
             ") for x of shape ", x.shape(), ".");
    // As in MLX, a bias counts only beside a weight.
    if (weight) dtype = mx::promote_types(dtype, (*operand)->dtype());
  }
  if (!mx::issubdtype(dtype, mx::floating))
    refuse(name, "The arguments must promote to a real floating dtype, got ", dtype, ".");
  Settings settings = {1, 1u << op_logsumexp, kind, true, eps};
  settings.give(Element(dtype.val()));
  std::optional<mx::array> second;
  if (kind == layer_norm) second = bias ? *bias : mx::array(0, dtype);
  return reduce(name, mx::astype(x, dtype, stream), second, settings, stream,
                weight ? *weight : mx::array(1, dtype))[0];
}

std::vector<mx::array> norm_gradients(const std::vector<mx::array>& inputs, const mx::array& given,
                                      const std::vector<int>& argnums, const Settings& settings,
                                      mx::Stream stream) {
  const mx::array &x = inputs[0], &weight = inputs.back();
  mx::array cotangent = mx::astype(given, x.dtype(), stream);
  std::vector<mx::array> gradients;
  for (int argnum : argnums) {
    if (argnum == 0) {
      Settings of_gradient = settings;
      of_gradient.epilogue =
          settings.epilogue == rms_norm ? rms_norm_gradient : layer_norm_gradient;
      gradients.push_back(reduce("grad", x, weight, of_gradient, stream, cotangent)[0]);
      continue;
    }
    std::optional<mx::array> normalized;
    if (argnum + 1 == int(inputs.size()))
      normalized = norm(settings.epilogue, x, std::nullopt, std::nullopt, settings.ddof, stream);
    gradients.push_back(
        sum_like(inputs[argnum], broadcast_within(cotangent, x, stream), normalized, {}, stream));
  }
  return gradients;
}

mx::array unfused_norm(const std::vector<mx::array>& inputs, const Settings& settings,
                       mx::Stream stream) {
  Rows rows(inputs[0], std::nullopt, settings, stream);
  mx::Dtype dtype = dtype_of(settings.real_out);
  bool centres = settings.epilogue == layer_norm || settings.epilogue == layer_norm_gradient;
  auto centred = [&](const mx::array& a) {
    return centres ? elementwise::subtract(a, rows.reduced(op_mean, a), rows.working_, stream) : a;
  };
  mx::array x = centred(rows.x_);
  mx::array squares = rows.reduced(op_mean, rows.times(x, x));
  mx::array by = mx::rsqrt(
      elementwise::subtract(squares, rows.number(-settings.ddof), rows.working_, stream), stream);
  mx::array normalized = rows.times(x, by);
  if (settings.epilogue == rms_norm)
    return elementwise::multiply(normalized, inputs[1], dtype, stream);
  if (settings.epilogue == layer_norm)
    return elementwise::add(rows.times(normalized, inputs[2]), inputs[1], 1, 1, dtype, stream);
  mx::array slopes = centred(rows.times(broadcast_like(inputs[2], x, stream), inputs[1]));
  mx::array along = rows.times(normalized, rows.reduced(op_mean, rows.times(slopes, normalized)));
  return elementwise::scale_difference(slopes, along, by, dtype, stream);
}

}  // namespace mk::reduce
