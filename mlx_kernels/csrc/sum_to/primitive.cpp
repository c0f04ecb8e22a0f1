#include "sum_to/primitive.h"

#include "mlx/ops.h"
#include "runtime/arithmetic.h"
#include "runtime/cache.h"
#include "runtime/op.h"
#include "runtime/parallel.h"
#include "sum_to/cpu_kernel.h"
#include "sum_to/plan.h"

namespace mk::sum_to {

namespace {

void run_on_cpu(const Problem& problem, const void* const* inputs, void* output) {
  CpuSum sum = {inputs[0],
                inputs[1],
                output,
                problem.a,
                problem.b,
                problem.out,
                problem.kept.data(),
                problem.summed.data(),
                int(problem.kept.size()),
                int(problem.summed.size()),
                problem.terms,
                problem.across_outputs()};
  int64_t line = problem.kept[0].extent;
  int64_t piece =
      sum.across_outputs ? std::clamp<int64_t>(line / thread_count(), 32, run_length) : 1;
  int64_t pieces = ceil_div(line, piece);
  CpuKernel kernel = selected_sum_to_kernel();
  parallel_for(problem.outputs / line * pieces, piece * problem.terms,
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; i++) {
                   int64_t start = i % pieces * piece;
                   kernel(sum, i / pieces * line + start, std::min(piece, line - start));
                 }
               });
}

// The first `mapped` axes come from vmap, and are never summed.
mx::Shape result_shape(mx::Shape full, const mx::Shape& like, int mapped) {
  std::copy(like.begin() + mapped, like.end(), full.begin() + mapped);
  return full;
}

Problem problem_of(const Views& inputs, int mapped, mx::Dtype dtype) {
  mx::Shape shape = result_shape(inputs[0].shape, inputs[2].shape, mapped);
  return make_problem(inputs[0], inputs[1], shape, Element(dtype.val()));
}

class SumTo : public Op {
 public:
  SumTo(mx::Stream stream, int mapped, mx::Dtype dtype)
      : Op(stream), mapped_(mapped), dtype_(dtype) {}

  const char* name() const override { return "MkSumTo"; }

  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    return {result_shape(inputs[0].shape(), inputs[2].shape(), mapped_)};
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>& argnums) override {
    return {multilinear_jvp(primals, tangents, argnums,
                            [&](auto inputs) { return again(inputs, mapped_); })};
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents,
                             const std::vector<int>& argnums,
                             const std::vector<mx::array>&) override {
    std::vector<mx::array> gradients;
    for (int argnum : argnums) {
      mx::array product = mx::multiply(cotangents[0], primals[1 - argnum], stream());
      gradients.push_back(mx::astype(product, primals[argnum].dtype(), stream()));
    }
    return gradients;
  }

 protected:
  mx::array batched(const std::vector<mx::array>& inputs, const std::vector<int>& axes) override {
    mx::array like = batch_first(inputs[2], axes[2]);
    auto all = mx::broadcast_arrays(
        {batch_first(inputs[0], axes[0]), batch_first(inputs[1], axes[1]), like}, stream());
    return again({all[0], all[1], like}, mapped_ + 1);
  }

  void describe(std::string& key) const override { append(key, mapped_, dtype_.val()); }

  Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const override {
    return plan(problem_of(inputs, mapped_, dtype_), limits);
  }

  CpuTask cpu_task() const override {
    return [mapped = mapped_, dtype = dtype_](const Views& views, const void* const* inputs,
                                              void* output) {
      run_on_cpu(problem_of(views, mapped, dtype), inputs, output);
    };
  }

 private:
  mx::array again(std::vector<mx::array> inputs, int mapped) {
    return apply(std::make_shared<SumTo>(stream(), mapped, dtype_), std::move(inputs), dtype_);
  }

  int mapped_;
  mx::Dtype dtype_;
};

}  // namespace

}  // namespace mk::sum_to

namespace mk {

mx::array sum_products_to(const mx::array& a, const mx::array& b, const mx::array& like,
                          mx::Stream stream) {
  mx::Dtype dtype = mx::issubdtype(like.dtype(), mx::floating) ? like.dtype() : mx::float32;
  return Op::apply(std::make_shared<sum_to::SumTo>(stream, 0, dtype),
                   {a, b, mx::stop_gradient(like, stream)}, dtype);
}

}  // namespace mk
