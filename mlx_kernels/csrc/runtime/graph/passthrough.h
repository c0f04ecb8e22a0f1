// The base of primitives that have no kernel. Their result is one of their inputs, and they exist
// for their rules under transforms.
#pragma once

#include "csrc/runtime/view.h"
#include "mlx/primitives.h"

namespace mk {

class Passthrough : public mx::UnaryPrimitive {
 public:
  Passthrough(mx::Stream stream, int passed) : UnaryPrimitive(stream), passed_(passed) {}

  static mx::array apply(std::shared_ptr<Passthrough> op, std::vector<mx::array> inputs) {
    mx::Shape shape = std::move(op->output_shapes(inputs)[0]);
    mx::Dtype dtype = inputs[op->passed_].dtype();
    return mx::array(std::move(shape), dtype, std::move(op), std::move(inputs));
  }

  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    return {inputs[passed_].shape()};
  }
  void eval_cpu(const std::vector<mx::array>& inputs, mx::array& out) final {
    out.copy_shared_buffer(inputs[passed_]);
  }
  void eval_gpu(const std::vector<mx::array>& inputs, mx::array& out) final {
    eval_cpu(inputs, out);
  }

 private:
  int passed_;
};

}  // namespace mk
