#include "sum_to/broadcast.h"

#include "mlx/ops.h"
#include "reduce/primitive.h"
#include "runtime/op.h"
#include "sum_to/primitive.h"

namespace mk {

namespace {

// Not an Op, since it has no kernel.
class BroadcastLike : public mx::UnaryPrimitive {
 public:
  BroadcastLike(mx::Stream stream, bool within) : UnaryPrimitive(stream), within_(within) {}

  static mx::array of(const mx::array& a, const mx::array& like, bool within, mx::Stream stream) {
    return mx::array(mx::broadcast_shapes(a.shape(), like.shape()), a.dtype(),
                     std::make_shared<BroadcastLike>(stream, within),
                     {a, mx::stop_gradient(like, stream)});
  }

  const char* name() const override { return "MkBroadcastLike"; }
  bool is_equivalent(const Primitive& other) const override {
    return within_ == static_cast<const BroadcastLike&>(other).within_;
  }

  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    mx::Shape shape = mx::broadcast_shapes(inputs[0].shape(), inputs[1].shape());
    if (within_ && shape != inputs[1].shape())
      refuse("grad", "This function was compiled for shape ", shape, " but got ", inputs[1].shape(),
             ". Compile it without shapeless=True.");
    return {shape};
  }

  void eval_gpu(const std::vector<mx::array>& inputs, mx::array& out) override {
    eval_cpu(inputs, out);
  }
  void eval_cpu(const std::vector<mx::array>& inputs, mx::array& out) override {
    const mx::array& a = inputs[0];
    if (out.size() == 0) return out.set_data(mx::allocator::malloc(0));
    mx::Strides strides(out.ndim());
    for (int back = 1; back <= int(out.ndim()); back++)
      strides.end()[-back] = stride_from_end(a.shape(), a.strides(), back);
    mx::array::Flags flags = a.flags();
    if (out.size() > a.size()) flags.row_contiguous = flags.col_contiguous = false;
    out.copy_shared_buffer(a, strides, flags, a.data_size());
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>&) override {
    return {of(tangents[0], primals[1], within_, stream())};
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents, const std::vector<int>&,
                             const std::vector<mx::array>&) override {
    return {sum_parts_like(primals[0], cotangents[0], stream())};
  }

  std::pair<std::vector<mx::array>, std::vector<int>> vmap(const std::vector<mx::array>& inputs,
                                                           const std::vector<int>& axes) override {
    if (axes[0] < 0 && axes[1] < 0) return {{broadcast_like(inputs[0], inputs[1], stream())}, {-1}};
    std::vector<mx::array> moved = batch_first_in_one_rank(inputs, axes, stream());
    return {{broadcast_like(moved[0], moved[1], stream())}, {0}};
  }

 private:
  bool within_;
};

}  // namespace

mx::array broadcast_like(const mx::array& a, const mx::array& like, mx::Stream stream) {
  return BroadcastLike::of(a, like, false, stream);
}

mx::array broadcast_within(const mx::array& a, const mx::array& like, mx::Stream stream) {
  return BroadcastLike::of(a, like, true, stream);
}

mx::array line_like(const mx::array& like, int axis, mx::Stream stream) {
  uint64_t all = ~uint64_t(0) >> (64 - std::min<int>(like.ndim(), 64));
  reduce::Settings over_the_rest = {all ^ uint64_t(1) << (-1 - axis), 1u << reduce::op_all,
                                    reduce::no_softmax, true};
  return reduce::reduce("grad", broadcast_like(mx::array(true), like, stream), std::nullopt,
                        over_the_rest, stream)[0];
}

std::vector<mx::array> all_batch_first(const std::vector<mx::array>& inputs,
                                       const std::vector<int>& axes, mx::Stream stream) {
  std::vector<mx::array> moved;
  for (size_t i = 0; i < inputs.size(); i++)
    moved.push_back(batch_first(inputs[i], axes[i], stream));
  size_t mapped = std::ranges::max_element(axes) - axes.begin();
  if (axes[0] < 0 && axes[mapped] >= 0) {
    mx::array batch = line_like(moved[mapped], -moved[mapped].ndim(), stream);
    moved[0] = broadcast_like(moved[0], with_rank(batch, moved[0].ndim(), 1, stream), stream);
  }
  return moved;
}

}  // namespace mk
