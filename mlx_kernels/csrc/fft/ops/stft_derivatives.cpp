#include "csrc/fft/ops/stft_derivatives.h"

#include <numbers>

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/broadcast/sum_to.h"
#include "csrc/elementwise/ops.h"
#include "csrc/fft/ops/transform.h"
#include "csrc/matmul/ops/primitive.h"
#include "csrc/reduce/primitive.h"
#include "mlx/ops.h"

namespace mk::fft {

StftDerivatives::StftDerivatives(StftArguments primals, const Framing& framing, mx::Stream stream)
    : primals_(std::move(primals)),
      framing_(framing),
      linear_(framing),
      stream_(stream),
      given_window_(primals_.window) {
  linear_.power = linear_.floor = 0;
  linear_.normalizes = false;
  if (!framing.normalizes || !primals_.window) return;
  reduce::Settings over_the_window = {1, 1u << reduce::op_absmax, reduce::no_epilogue};
  over_the_window.give(Element::f32);
  mx::array peak = reduce::reduce("grad", mx::stop_gradient(*primals_.window, stream), std::nullopt,
                                  over_the_window, stream)[0];
  unit_ = mx::reciprocal(mx::maximum(peak, mx::array(std::numeric_limits<float>::min()), stream),
                         stream);
  primals_.window = mx::multiply(*primals_.window, unit_, stream);
}

mx::array StftDerivatives::linear(const mx::array& data,
                                  const std::optional<mx::array>& window) const {
  return short_time({data, window, std::nullopt, primals_.like}, linear_, stream_);
}

mx::array StftDerivatives::linear_gradient(Operand operand, const mx::array& cotangent,
                                           double factor) const {
  const mx::array& data = primals_.data;
  if (operand == Operand::window) {
    return linear_.direction.inverse ? window_gradient(cotangent, data, factor)
                                     : window_gradient(data, cotangent, factor);
  }
  Framing adjoint = linear_;
  adjoint.direction = adjoint.direction.adjoint();
  adjoint.direction.scale *= factor;
  adjoint.all_bins = false;
  return short_time({cotangent, primals_.window, std::nullopt, data}, adjoint, stream_);
}

// The signal's frames times the spectra's, summed. The first come from a transform and back.
mx::array StftDerivatives::window_gradient(const mx::array& signal, const mx::array& spectra,
                                           double factor) const {
  Direction back = linear_.direction;
  back.inverse = true;
  back.scale *= factor;
  Framing plain = linear_;
  plain.direction = Direction::usual(back.n, back.real, false, 1);
  plain.all_bins = true;
  plain.fixed_bins = 0;
  const mx::array& window = *primals_.window;
  mx::array ones = mx::ones_like(mx::stop_gradient(window, stream_), stream_);
  mx::array frames = transform(
      turned(short_time({signal, ones, std::nullopt, spectra}, plain, stream_)),
      {Direction::usual(back.n, back.real, true, 1.0 / back.n), -1}, std::nullopt, stream_);
  mx::array others = transform(turned(spectra), {back, -1}, std::nullopt, stream_);
  mx::array sums = sum_like(mx::zeros({back.n}, stream_), frames, others, {}, stream_);
  return mx::take_along_axis(
      sums, mx::arange(linear_.window_start, linear_.window_start + linear_.window_count, stream_),
      0, stream_);
}

mx::array StftDerivatives::turned(const mx::array& a) const {
  return mx::swapaxes(a, -1, -2, stream_);
}

// The powers' derivative by the spectra, over the exponent, times `weights`. It is 0 in silence.
mx::array StftDerivatives::slopes(const std::optional<mx::array>& weights) const {
  mx::array spectra = turned(linear(primals_.data, primals_.window));
  if (framing_.power != 2)
    return elementwise::scale_by_magnitude(spectra, framing_.power - 2,
                                           weights.value_or(mx::array(1.0f)), stream_);
  return weights ? elementwise::multiply(spectra, *weights, mx::complex64, stream_) : spectra;
}

mx::array StftDerivatives::powers() const {
  return short_time({primals_.data, primals_.window}, framing_, stream_);
}

// `change` times the slope of the logarithm, if there is one.
mx::array StftDerivatives::through_log(const mx::array& change) const {
  if (framing_.floor == 0) return change;
  Framing plain = framing_;
  plain.floor = 0;
  mx::array sums = short_time(primals_, plain, stream_), floor(framing_.floor);
  mx::array slope = mx::divide(mx::array(std::numbers::log10e_v<float>),
                               mx::maximum(sums, floor, stream_), stream_);
  return mx::where(mx::greater(sums, floor, stream_), mx::multiply(change, slope, stream_),
                   mx::array(0.0f), stream_);
}

mx::array StftDerivatives::product(const mx::array& a, const mx::array& b) const {
  return matmul::block_masked_mm({{a, b}, {{128, 128, 128}}}, stream_);
}

// One row of spectra whose frames are all ones.
mx::array StftDerivatives::unit_frames() const {
  // A slice of the data would keep its traced size under shapeless compile. A gradient does not.
  mx::array row =
      transform(mx::zeros({1, 1}, stream_), {{1, false, true, 1}, -1}, primals_.data, stream_);
  const Direction& d = linear_.direction;
  return mx::full_like(row, mx::array(float(1 / (d.scale * d.edge))), mx::float32, stream_);
}

mx::array StftDerivatives::envelope(const mx::array& window) const {
  Framing framing = linear_;
  framing.fixed_bins = 0;
  return short_time({unit_frames(), window}, framing, stream_);
}

mx::array StftDerivatives::normalized(const mx::array& samples, const mx::array& sums) const {
  return elementwise::scale_by_ratio(samples, unit_, sums, least_envelope, stream_);
}

mx::array StftDerivatives::push_forward(Operand operand, const mx::array& given) const {
  mx::array tangent = operand == Operand::window && framing_.normalizes
                          ? mx::multiply(given, unit_, stream_)
                          : given;
  if (operand == Operand::bank) return through_log(product(tangent, powers()));
  const auto& [data, window, bank, like] = primals_;
  mx::array change = operand == Operand::data ? linear(tangent, window) : linear(data, tangent);
  if (framing_.power != 0) {
    mx::array along =
        mx::multiply(mx::conjugate(slopes(std::nullopt), stream_), turned(change), stream_);
    change = turned(mx::multiply(mx::real(along, stream_), mx::array(framing_.power), stream_));
    return bank ? through_log(product(*bank, change)) : change;
  }
  if (!framing_.normalizes || change.size() == 0) return change;
  if (operand == Operand::data) return short_time({tangent, given_window_}, framing_, stream_);
  mx::array sums = envelope(mx::square(*window, stream_));
  mx::array growth = envelope(mx::multiply(mx::add(*window, *window, stream_), tangent, stream_));
  mx::array lost = mx::multiply(short_time(primals_, framing_, stream_),
                                broadcast_like(growth, change, stream_), stream_);
  return normalized(mx::subtract(change, lost, stream_), sums);
}

std::vector<mx::array> StftDerivatives::pull_back(const std::vector<Operand>& operands,
                                                  const mx::array& given) const {
  const auto& [data, window, bank, like] = primals_;
  mx::array cotangent = through_log(given), inner = cotangent;
  std::optional<mx::array> sums;
  if (framing_.power != 0) {
    inner = turned(slopes(bank ? product(turned(cotangent), *bank) : turned(cotangent)));
  } else if (framing_.normalizes && data.size() > 0) {
    sums = envelope(window ? mx::square(*window, stream_)
                           : mx::ones({framing_.window_count}, stream_));
    inner = normalized(cotangent, *sums);
  }

  std::vector<mx::array> gradients;
  for (Operand operand : operands) {
    if (operand == Operand::bank) {
      gradients.push_back(
          sum_like(*bank, product(cotangent, turned(powers())), std::nullopt, {}, stream_));
      continue;
    }
    mx::array gradient = linear_gradient(operand, inner, framing_.power != 0 ? framing_.power : 1);
    if (sums && operand == Operand::window) {
      mx::array by_sums =
          sum_like(*sums, inner, short_time(primals_, framing_, stream_), {}, stream_);
      gradient = mx::subtract(
          gradient, mx::multiply(*window, window_gradient(by_sums, unit_frames(), 2), stream_),
          stream_);
      gradient = mx::multiply(gradient, unit_, stream_);
    }
    gradients.push_back(gradient);
  }
  return gradients;
}

}  // namespace mk::fft
