#include "csrc/broadcast/broadcast_like.h"

#include "csrc/broadcast/sum_to.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk {

namespace {

void view_broadcast(const mx::array& a, mx::array& out) {
  if (out.size() == 0) return out.set_data(mx::allocator::malloc(0));
  mx::Strides strides(out.ndim());
  for (int back = 1; back <= int(out.ndim()); back++)
    strides.end()[-back] = stride_from_end(a.shape(), a.strides(), back);
  mx::array::Flags flags = a.flags();
  if (out.size() > a.size()) flags.row_contiguous = flags.col_contiguous = false;
  out.copy_shared_buffer(a, strides, flags, a.data_size());
}

// Neither of these is an Op, since they have no kernel.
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
    view_broadcast(inputs[0], out);
  }
  void eval_cpu(const std::vector<mx::array>& inputs, mx::array& out) override {
    view_broadcast(inputs[0], out);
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

// The inputs are a scalar, which fills the line, and the array that lends its extent.
class LineLike : public mx::UnaryPrimitive {
 public:
  LineLike(mx::Stream stream, int axis) : UnaryPrimitive(stream), axis_(axis) {}

  const char* name() const override { return "MkLineLike"; }
  bool is_equivalent(const Primitive& other) const override {
    return axis_ == static_cast<const LineLike&>(other).axis_;
  }

  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    mx::Shape shape(inputs[1].ndim(), 1);
    shape.end()[axis_] = inputs[1].shape(axis_);
    return {shape};
  }

  void eval_gpu(const std::vector<mx::array>& inputs, mx::array& out) override {
    view_broadcast(inputs[0], out);
  }
  void eval_cpu(const std::vector<mx::array>& inputs, mx::array& out) override {
    view_broadcast(inputs[0], out);
  }

  // The line is the same for the whole batch.
  std::pair<std::vector<mx::array>, std::vector<int>> vmap(const std::vector<mx::array>& inputs,
                                                           const std::vector<int>& axes) override {
    mx::array line = line_like(batch_first(inputs[1], axes[1], stream()), axis_, stream());
    return {{mx::squeeze(line, 0, stream())}, {-1}};
  }

 private:
  int axis_;
};

}  // namespace

mx::array broadcast_like(const mx::array& a, const mx::array& like, mx::Stream stream) {
  return BroadcastLike::of(a, like, false, stream);
}

mx::array broadcast_within(const mx::array& a, const mx::array& like, mx::Stream stream) {
  return BroadcastLike::of(a, like, true, stream);
}

mx::array line_like(const mx::array& like, int axis, mx::Stream stream) {
  auto op = std::make_shared<LineLike>(stream, axis);
  std::vector<mx::array> inputs = {mx::array(true), mx::stop_gradient(like, stream)};
  return mx::array(op->output_shapes(inputs)[0], mx::bool_, op, inputs);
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
