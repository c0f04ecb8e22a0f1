#include "csrc/reduce/derivatives.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/elementwise/ops.h"
#include "csrc/reduce/other_factors.h"
#include "mlx/ops.h"

namespace mk::reduce {

namespace {

bool is_extreme(int op) {
  return op >= op_min && op <= op_absmax;
}

}  // namespace

Derivatives::Derivatives(const std::vector<mx::array>& primals, const Settings& settings,
                         mx::Stream stream)
    : Rows(primals[0],
           settings.has_where(primals.size()) ? std::optional(primals[1]) : std::nullopt, settings,
           stream) {}

mx::array Derivatives::unfused(const mx::array& weights) const {
  mx::Dtype dtype = dtype_of(settings_.real_out);
  if (is_of_spread(settings_.epilogue))
    return along_slopes(settings_.epilogue == var_gradient ? op_var : op_std, weights, dtype);
  bool of_ties = counts_ties(settings_.epilogue);
  auto gradient = Epilogue(gradient_mode(settings_.epilogue));
  mx::array p = of_ties ? fused(gradient, number(1), working_) : probabilities();
  mx::array w = selected(broadcast_like(weights, p, stream_));
  if (is_tangent(settings_.epilogue))
    return mx::astype(reduced(op_sum, times(p, w)), dtype, stream_);
  if (weighs_rows(settings_.epilogue)) return elementwise::multiply(p, w, dtype, stream_);
  return selected(
      settings_.epilogue == softmax_gradient
          ? elementwise::scale_difference(w, reduced(op_sum, times(p, w)), p, dtype, stream_)
          : elementwise::subtract(w, times(p, reduced(op_sum, w)), dtype, stream_));
}

// A softmax, in which a row of -inf gives zeros that have no derivative.
mx::array Derivatives::probabilities() const {
  mx::array alive = mx::not_equal(reduced(op_logsumexp, x_), number(-INFINITY), stream_);
  return keep(reduced(op_logsumexp, keep(x_, alive), plain_softmax), alive);
}

mx::array Derivatives::length(bool inverted) const {
  return mx::number_of_elements(mx::stop_gradient(x_, stream_), reduced_axes(settings_, x_.ndim()),
                                inverted, working_, stream_);
}

mx::array Derivatives::count() const {
  if (!where_) return length(false);
  return mx::stop_gradient(reduced(op_sum, broadcast_like(*where_, x_, stream_)), stream_);
}

Derivatives::Slopes Derivatives::slopes(int op) const {
  // Where nothing is selected the slopes are dropped, but must not bring NaN into second ones.
  auto if_any = [&](const mx::array& a) {
    return where_ ? mx::where(mx::greater(count(), number(0), stream_), a, number(1), stream_) : a;
  };
  auto share = [&](const mx::array& among) { return mx::reciprocal(if_any(among), stream_); };
  switch (op) {
    case op_mean:
      return {number(1), std::nullopt, share(count())};
    case op_prod:
      return {other_factors(*this, number(1), working_), std::nullopt, number(1)};
    default: {
      mx::array freedom =
          mx::maximum(mx::subtract(count(), number(settings_.ddof), stream_), number(0), stream_);
      mx::array mean = if_any(reduced(op_mean, x_));
      if (op == op_var) return {selected(x_), mean, share(times(number(0.5), freedom))};
      // A constant row has the slope 0.
      mx::array spread = reduced(op_std, x_), varies = mx::not_equal(spread, number(0), stream_);
      spread = mx::where(varies, spread, number(1), stream_);
      return {selected(x_), mean, keep(share(times(spread, freedom)), varies)};
    }
  }
}

// Each complex extreme's share of the result.
mx::array Derivatives::shares_of_ties(int op) const {
  mx::array x = mx::stop_gradient(x_, stream_);
  mx::array ties = selected(mx::astype(mx::equal(x, reduced(op, x), stream_), working_, stream_));
  return selected(mx::divide(ties, reduced(op_sum, ties), stream_));
}

mx::array Derivatives::centred_times(const Slopes& s, const mx::array& by, mx::Dtype dtype) const {
  return s.centre ? elementwise::scale_difference(s.values, *s.centre, by, dtype, stream_)
                  : elementwise::multiply(s.values, by, dtype, stream_);
}

mx::array Derivatives::push_forward(int op, const mx::array& given, mx::Dtype dtype) const {
  // MLX passes a tangent of any dtype on.
  bool alike = (given.dtype() == mx::complex64) == (x_.dtype() == mx::complex64);
  mx::array tangent = alike ? given : mx::astype(given, inexact_dtype(x_), stream_);
  if (op == op_sum) return reduced(op, tangent);
  if (x_.dtype() == mx::complex64 && op != op_mean) {
    mx::array slopes =
        op == op_prod ? other_factors(*this, number(1), mx::complex64) : shares_of_ties(op);
    return reduced(op_sum, mx::multiply(slopes, selected(tangent), stream_));
  }
  // Softmax's Jacobian is symmetric.
  if (settings_.epilogue == plain_softmax) return fused(softmax_gradient, tangent, dtype);
  if (settings_.epilogue == log_softmax)
    return selected(elementwise::subtract(
        selected(tangent), fused(logsumexp_tangent, tangent, working_), dtype, stream_));
  if (op == op_logsumexp) return fused(logsumexp_tangent, tangent, dtype);
  if (is_extreme(op)) return fused(Epilogue(min_tangent + (op - op_min)), tangent, dtype);
  Slopes s = slopes(op);
  mx::array moves = op == op_mean ? tangent : centred_times(s, selected(tangent), working_);
  return mx::multiply(reduced(op_sum, moves), s.factor, stream_);
}

mx::array Derivatives::pull_back(int op, const mx::array& cotangent) const {
  mx::Dtype dtype = inexact_dtype(x_);
  if (op == op_logsumexp) {
    constexpr Epilogue gradients[] = {logsumexp_gradient, softmax_gradient, log_softmax_gradient};
    return fused(gradients[settings_.epilogue], cotangent, dtype);
  }
  if (op == op_prod)
    return mx::conjugate(other_factors(*this, mx::conjugate(cotangent, stream_), dtype), stream_);
  if (dtype == mx::complex64 && (op == op_min || op == op_max))
    return broadcast_within(elementwise::multiply(cotangent, shares_of_ties(op), dtype, stream_),
                            x_, stream_);
  if (is_extreme(op)) return fused(Epilogue(min_gradient + (op - op_min)), cotangent, dtype);
  if (op == op_var || op == op_std)
    return fused(op == op_var ? var_gradient : std_gradient, cotangent, dtype);
  if (op == op_sum)
    return selected(broadcast_within(mx::astype(cotangent, dtype, stream_), x_, stream_));
  if (op == op_mean && !where_)
    return broadcast_within(elementwise::multiply(cotangent, length(true), dtype, stream_), x_,
                            stream_);
  return along_slopes(op, cotangent, dtype);
}

mx::array Derivatives::along_slopes(int op, const mx::array& cotangent, mx::Dtype dtype) const {
  Slopes s = slopes(op);
  mx::array factor = mx::multiply(cotangent, s.factor, stream_);
  mx::array gradient =
      op == op_mean ? mx::astype(factor, dtype, stream_) : centred_times(s, factor, dtype);
  return selected(broadcast_within(gradient, x_, stream_));
}

}  // namespace mk::reduce
