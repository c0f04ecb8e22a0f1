#include "csrc/attention/unfused.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/broadcast/sum_to.h"
#include "csrc/elementwise/ops.h"
#include "csrc/matmul/ops/primitive.h"
#include "csrc/reduce/primitive.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::attention {

namespace {

class Formula {
 public:
  Formula(const Arguments& arguments, mx::Stream stream)
      : in_(arguments),
        settings_(arguments.settings),
        s_(stream),
        scores_(times(product(role_q, transposed(grouped(role_k))), settings_.scale)),
        slopes_(1.0f),
        seen_(true) {
    if (float cap = settings_.softcap) {
      mx::array capped = mx::tanh(times(scores_, 1 / cap), s_);
      slopes_ = subtract(mx::array(1.0f), multiply(capped, capped));
      scores_ = times(capped, cap);
    }
    find_seen();
    if (in_.has(role_mask) && in_[role_mask].dtype() != mx::bool_)
      scores_ = subtract(scores_, times(keep(with_all_axes(in_, role_mask, s_)), -1));
  }

  std::vector<mx::array> forward() const {
    reduce::Settings settings{1, 1u << reduce::op_logsumexp};
    settings.keepdims = true;
    settings.give(Element::f32);
    mx::array lse = reduce::reduce(settings_.op(), scores_, seen_, settings, s_)[0];
    if (in_.has(role_sinks)) {
      mx::array sinks = mx::astype(with_all_axes(in_, role_sinks, s_), mx::float32, s_);
      lse = mx::logaddexp(broadcast_like(lse, sinks, s_), broadcast_like(sinks, lse, s_), s_);
    }
    return {ungrouped(matmul(grouped(weights(lse)), grouped(role_v))), mx::squeeze(lse, -1, s_)};
  }

  mx::array gradient_of_scores() const {
    mx::array slopes = product(role_cotangent, transposed(grouped(role_v)));
    return multiply(weights(with_all_axes(in_, role_lse, s_)),
                    subtract(slopes, with_all_axes(in_, role_delta, s_)));
  }

  std::vector<mx::array> backward() const {
    mx::array slopes = grouped(times(multiply(gradient_of_scores(), slopes_), settings_.scale));
    mx::array weights = grouped(this->weights(with_all_axes(in_, role_lse, s_)));
    return {ungrouped(matmul(slopes, grouped(role_k))),
            summed(matmul(transposed(slopes), grouped(role_q))),
            summed(matmul(transposed(weights), grouped(role_cotangent)))};
  }

 private:
  mx::array multiply(const mx::array& a, const mx::array& b) const {
    return elementwise::multiply(a, b, mx::float32, s_);
  }
  mx::array subtract(const mx::array& a, const mx::array& b) const {
    return elementwise::subtract(a, b, mx::float32, s_);
  }
  mx::array times(const mx::array& a, float factor) const { return multiply(a, mx::array(factor)); }
  mx::array keep(const mx::array& a) const { return elementwise::keep(a, seen_, mx::float32, s_); }
  mx::array transposed(const mx::array& a) const { return mx::swapaxes(a, -1, -2, s_); }
  mx::array weights(const mx::array& lse) const {
    return keep(mx::exp(keep(subtract(scores_, lse)), s_));
  }

  mx::array matmul(const mx::array& a, const mx::array& b) const {
    return matmul::block_masked_mm({{a, b}, {{128, 128, 128}}}, s_);
  }
  mx::array product(Role role, const mx::array& b) const {
    return ungrouped(matmul(grouped(role), b));
  }

  // The heads become two axes: those of the keys, and those that share each.
  mx::array grouped(const mx::array& a) const {
    int heads = in_[role_k].shape(-3);
    return mx::unflatten(a, -3, {heads, a.shape(-3) / heads}, s_);
  }
  mx::array grouped(Role role) const { return grouped(mx::astype(in_[role], mx::float32, s_)); }
  mx::array ungrouped(const mx::array& a) const { return mx::flatten(a, -4, -3, s_); }
  mx::array summed(const mx::array& a) const {
    reduce::Settings settings{1 << 2, 1u << reduce::op_sum};
    settings.give(Element::f32);
    return reduce::reduce(settings_.op(), a, std::nullopt, settings, s_)[0];
  }

  // Positions come from the shapes at evaluation, which shapeless compile follows.
  void find_seen() {
    auto counted = [&](int axis, bool backwards) {
      return mx::cumsum(mx::astype(line_like(scores_, axis, s_), mx::int32, s_), axis, backwards,
                        false, s_);
    };
    auto also = [&](const mx::array& condition) { seen_ = mx::logical_and(seen_, condition, s_); };
    mx::array behind = mx::subtract(counted(-1, true), counted(-2, true), s_);
    if (settings_.causal) also(mx::greater_equal(behind, mx::array(0), s_));
    if (settings_.window) also(mx::less(mx::abs(behind, s_), mx::array(settings_.window), s_));
    if (in_.has(role_key_segments))
      also(mx::equal(with_all_axes(in_, role_query_segments, s_),
                     with_all_axes(in_, role_key_segments, s_), s_));
    if (in_.has(role_mask)) also(seen_by_mask(in_, s_));
    if (in_.has(role_block_mask)) {
      mx::array blocks = with_all_axes(in_, role_block_mask, s_);
      for (int axis : {-2, -1}) {
        mx::array last = mx::subtract(mx::number_of_elements(blocks, {axis}, false, mx::int32, s_),
                                      mx::array(1), s_);
        mx::array numbers = mx::floor_divide(counted(axis, false), mx::array(settings_.block), s_);
        blocks = mx::take_along_axis(blocks, mx::minimum(numbers, last, s_), axis, s_);
      }
      also(blocks);
    }
    seen_ = mx::stop_gradient(seen_, s_);
    // Under vmap, a mask may have items that the scores lack.
    scores_ = broadcast_like(scores_, seen_, s_);
  }

  const Arguments& in_;
  const Settings& settings_;
  mx::Stream s_;
  mx::array scores_, slopes_, seen_;
};

}  // namespace

std::vector<int> absent_axes(const Arguments& arguments, Role role) {
  mx::Shape full =
      in_full(mx::Shape(arguments[role].ndim(), 1), role, arguments.settings.leading, 0);
  std::vector<int> absent;
  for (size_t axis = 0; axis < full.size(); axis++) {
    if (full[axis] == 0) absent.push_back(axis);
  }
  return absent;
}

mx::array with_all_axes(const Arguments& arguments, Role role, mx::Stream stream) {
  return mx::expand_dims(arguments[role], absent_axes(arguments, role), stream);
}

mx::array seen_by_mask(const Arguments& arguments, mx::Stream s) {
  mx::array mask = mx::stop_gradient(with_all_axes(arguments, role_mask, s), s);
  mx::Dtype dtype = mask.dtype();
  if (dtype == mx::bool_) return mask;
  return mx::logical_not(mx::less_equal(mask, mx::array(mx::finfo(dtype).min, dtype), s), s);
}

std::vector<mx::array> unfused(const Arguments& arguments, mx::Stream stream) {
  Formula formula(arguments, stream);
  return arguments.has(role_cotangent) ? formula.backward() : formula.forward();
}

mx::array gradient_of_scores(const Arguments& arguments, mx::Stream stream) {
  return Formula(arguments, stream).gradient_of_scores();
}

}  // namespace mk::attention
