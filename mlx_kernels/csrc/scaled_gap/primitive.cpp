#include "scaled_gap/primitive.h"

#include "mlx/ops.h"
#include "runtime/cache.h"
#include "runtime/op.h"
#include "runtime/parallel.h"
#include "scaled_gap/cpu_kernel.h"
#include "scaled_gap/plan.h"
#include "sum_to/primitive.h"

namespace mk::scaled_gap {

namespace {

class ScaledGap : public Op {
 public:
  ScaledGap(mx::Stream stream, mx::Dtype dtype) : Op(stream), dtype_(dtype) {}

  const char* name() const override { return "MkScaledGap"; }

  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    return {mx::broadcast_shapes(mx::broadcast_shapes(inputs[0].shape(), inputs[1].shape()),
                                 inputs[2].shape())};
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>& argnums) override {
    std::vector<mx::array> moves(3, mx::array(0.0f));
    for (size_t i = 0; i < argnums.size(); i++) moves[argnums[i]] = tangents[i];
    mx::array of_gap = scale_gap(moves[0], moves[1], primals[2], dtype_, stream());
    return {
        mx::add(of_gap, scale_gap(primals[0], primals[1], moves[2], dtype_, stream()), stream())};
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents,
                             const std::vector<int>& argnums,
                             const std::vector<mx::array>&) override {
    const mx::array zero(0.0f), &cotangent = cotangents[0];
    mx::Dtype working = mx::promote_types(dtype_, mx::float32);
    std::vector<mx::array> gradients;
    for (int argnum : argnums) {
      mx::array full = argnum == 0 ? scale_gap(cotangent, zero, primals[2], working, stream())
                       : argnum == 1
                           ? scale_gap(zero, cotangent, primals[2], working, stream())
                           : scale_gap(primals[0], primals[1], cotangent, working, stream());
      gradients.push_back(sum_like(primals[argnum], full, std::nullopt, {}, stream()));
    }
    return gradients;
  }

 protected:
  std::vector<mx::array> batched(const std::vector<mx::array>& inputs,
                                 const std::vector<int>& axes) override {
    std::vector<mx::array> x;
    size_t rank = 0;
    for (int i = 0; i < 3; i++)
      rank = std::max(rank, x.emplace_back(batch_first(inputs[i], axes[i])).ndim());
    for (mx::array& input : x) input = with_rank(input, rank, 1, stream());
    return {scale_gap(x[0], x[1], x[2], dtype_, stream())};
  }

  void describe(std::string& key) const override { append(key, dtype_.val()); }

  Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const override {
    return plan(inputs, Element(dtype_.val()), limits);
  }

  CpuTask cpu_task() const override {
    return [out = Element(dtype_.val())](const Views& views, const void* const* inputs,
                                         void* const* outputs) {
      Dims dims = collapsed_dims(views);
      CpuJob job = {inputs,      {views[0].element, views[1].element, views[2].element},
                    out,         outputs[0],
                    dims.data(), int(dims.size())};
      parallel_for(size_of(dims), 1, std::bind_front(selected_scaled_gap_kernel(), job));
    };
  }

 private:
  mx::Dtype dtype_;
};

}  // namespace

}  // namespace mk::scaled_gap

namespace mk {

mx::array scale_gap(const mx::array& a, const mx::array& b, const mx::array& c, mx::Dtype dtype,
                    mx::Stream stream) {
  return Op::apply(std::make_shared<scaled_gap::ScaledGap>(stream, dtype), {a, b, c}, dtype);
}

}  // namespace mk
