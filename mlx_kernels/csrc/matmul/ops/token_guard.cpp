#include "csrc/matmul/ops/token_guard.h"

#include "csrc/runtime/graph/op.h"
#include "csrc/runtime/graph/passthrough.h"

namespace mk::matmul {

namespace {

class TokenGuard : public Passthrough {
 public:
  TokenGuard(mx::Stream stream, bool one_token) : Passthrough(stream, 0), one_token_(one_token) {}

  const char* name() const override { return "MkTokenGuard"; }
  bool is_equivalent(const Primitive& other) const override {
    return one_token_ == static_cast<const TokenGuard&>(other).one_token_;
  }

  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    const mx::array& x = inputs[0];
    if (one_token_ != (x.ndim() == 1 || x.shape(-2) == 1)) {
      refuse("accelerate",
             "activation_sparsity drops inputs only when there is one token. This call was traced "
             "for ",
             one_token_ ? "one" : "several", " but now has shape ", x.shape(),
             ". Do not vmap over the tokens, and compile without shapeless=True.");
    }
    return {x.shape()};
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>&, const std::vector<mx::array>& tangents,
                             const std::vector<int>&) override {
    return tangents;
  }
  std::vector<mx::array> vjp(const std::vector<mx::array>&,
                             const std::vector<mx::array>& cotangents, const std::vector<int>&,
                             const std::vector<mx::array>&) override {
    return cotangents;
  }

  std::pair<std::vector<mx::array>, std::vector<int>> vmap(const std::vector<mx::array>& inputs,
                                                           const std::vector<int>& axes) override {
    // A mapped axis after the features is no axis of the plain call, so it counts as the first.
    mx::array x = inputs[0];
    int axis = axes[0];
    if (axis == int(x.ndim()) - 1) x = batch_first(x, axis, stream()), axis = 0;
    return {{guard_token_count(x, one_token_, stream())}, {axis}};
  }

 private:
  bool one_token_;
};

}  // namespace

mx::array guard_token_count(const mx::array& x, bool one_token, mx::Stream stream) {
  return Passthrough::apply(std::make_shared<TokenGuard>(stream, one_token), {x});
}

}  // namespace mk::matmul
