// Quantizing's place in the graph: shapes and vmap.
#include "csrc/quantized/quantize.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/runtime/cache.h"
#include "csrc/runtime/graph/op.h"

namespace mk::quantized {

namespace {

class Quantize : public Op {
 public:
  Quantize(mx::Stream stream, const Encoding& encoding) : Op(stream), encoding_(encoding) {}

  const char* name() const override { return "MkQuantize"; }

  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    mx::Shape words = inputs[0].shape(), groups = words;
    int length = words.back(), group = encoding_.format.group;
    if (length % group != 0) {
      refuse("quantize", "The last axis of w has length ", length, ", which group_size ", group,
             " does not divide. ",
             length % 32 ? "Pad it with zeros." : "group_size=32 would work.");
    }
    if (length % encoding_.rotation != 0) {
      refuse("quantize", "The last axis of w has length ", length,
             ", which hadamard=", encoding_.rotation,
             " does not divide. hadamard=", length & -length, " would work.");
    }
    if (inputs.back().shape(-1) != length ||
        mx::broadcast_shapes(words, inputs.back().shape()) != words)
      refuse("quantize", "signs must have shape (", length, "), got ", inputs.back().shape(), ".");
    words.back() = length / 32 * encoding_.format.bits, groups.back() = length / group;
    return {words, groups, groups};
  }

 protected:
  std::vector<mx::array> batched(const std::vector<mx::array>& inputs,
                                 const std::vector<int>& axes) override {
    std::vector<mx::array> moved = all_batch_first(inputs, axes, stream());
    std::optional<mx::array> signs;
    if (moved.size() > 1) signs = with_rank(moved[1], moved[0].ndim(), 1, stream());
    return quantize(moved[0], signs, encoding_, stream());
  }

  void describe(std::string& key) const override {
    append(key, encoding_.format.bits, encoding_.format.group, encoding_.rotation);
  }

  Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const override {
    return plan_encoding(encoding_, inputs, limits);
  }

  CpuTask cpu_task() const override { return std::bind_front(encode_on_cpu, encoding_); }

 private:
  Encoding encoding_;
};

}  // namespace

std::vector<mx::array> quantize(const mx::array& w, const std::optional<mx::array>& signs,
                                const Encoding& encoding, mx::Stream stream) {
  std::vector<mx::array> inputs = {as_constant(w, stream)};
  if (signs) inputs.push_back(as_constant(*signs, stream));
  return Op::apply(std::make_shared<Quantize>(stream, encoding), std::move(inputs),
                   {mx::uint32, w.dtype(), w.dtype()});
}

}  // namespace mk::quantized
