// The masked products' place in the graph: shapes, derivatives and vmap.
#include "csrc/matmul/ops/primitive.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/broadcast/sum_to.h"
#include "csrc/matmul/gemm/cpu.h"
#include "csrc/matmul/gemm/plan.h"
#include "csrc/matmul/gemv/cpu.h"
#include "csrc/matmul/gemv/plan.h"
#include "csrc/matmul/ops/shapes.h"
#include "csrc/runtime/cache.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::matmul {

namespace {

// Up to this many rows or columns, a product is bound by reading the other operand.
constexpr int most_vectors = 8;

template <typename Primitive>
mx::array make(Arguments arguments, mx::Stream stream) {
  std::vector<mx::array> inputs;
  for (int role = 0; role < roles; role++) {
    const auto& array = arguments.arrays[role];
    arguments.settings.inputs[role] = array ? inputs.size() : -1;
    if (!array) continue;
    bool constant = role >= role_threshold || !mx::issubdtype(array->dtype(), mx::floating);
    inputs.push_back(constant ? as_constant(*array, stream) : *array);
  }
  mx::Dtype dtype = inputs[0].dtype();
  if (arguments.settings.unrounded) dtype = mx::promote_types(dtype, mx::float32);
  return Op::apply(std::make_shared<Primitive>(stream, arguments.settings), std::move(inputs),
                   dtype);
}

class BlockMaskedMM : public Op {
 public:
  BlockMaskedMM(mx::Stream stream, const Settings& settings) : Op(stream), settings_(settings) {}

  const char* name() const override { return "MkBlockMaskedMM"; }

  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    return {checked_shape(settings_.op, settings_, inputs)};
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>& argnums) override {
    return {multilinear_jvp(primals, tangents, argnums,
                            [&](auto inputs) { return linear(arguments_of(inputs)); })};
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents,
                             const std::vector<int>& argnums,
                             const std::vector<mx::array>&) override {
    mx::array cotangent = mx::astype(cotangents[0], primals[0].dtype(), stream());
    std::vector<mx::array> gradients;
    for (int argnum : argnums) {
      auto role = Role(std::ranges::find(settings_.inputs, argnum) - settings_.inputs.begin());
      Arguments forward = arguments_of(primals);
      if (!settings_.vectors) {
        gradients.push_back(gradient(role, forward, cotangent));
        continue;
      }
      mx::array of_matrix =
          gradient(role, as_matrices(forward), mx::expand_dims(cotangent, -1, stream()));
      gradients.push_back(settings_.is_vector(role) ? mx::squeeze(of_matrix, -1, stream())
                                                    : of_matrix);
    }
    return gradients;
  }

 protected:
  virtual mx::array product(Arguments arguments) {
    return block_masked_mm(std::move(arguments), stream());
  }

  // The product without its fill and threshold.
  mx::array linear(Arguments arguments) {
    arguments.settings.fill = 0;
    arguments.settings.threshold = -1;
    arguments.arrays[role_threshold].reset();
    return product(std::move(arguments));
  }

  Arguments arguments_of(const std::vector<mx::array>& inputs) const {
    Arguments arguments{{}, settings_};
    for (int role = 0; role < roles; role++) {
      if (settings_.has(Role(role))) arguments.arrays[role] = inputs[settings_.inputs[role]];
    }
    return arguments;
  }

  std::vector<mx::array> batched(const std::vector<mx::array>& inputs,
                                 const std::vector<int>& axes) override {
    Arguments arguments = arguments_of(inputs);
    int rank = 0;
    for (int role = 0; role < roles; role++) {
      auto& array = arguments.arrays[role];
      if (!array) continue;
      array = batch_first(*array, axes[settings_.inputs[role]], stream());
      rank = std::max<int>(rank, array->ndim() + settings_.is_vector(role));
    }
    for (int role = 0; role < roles; role++) {
      auto& array = arguments.arrays[role];
      if (array) array = with_rank(*array, rank - settings_.is_vector(role), 1, stream());
    }
    arguments.settings.mapped++;
    return {product(std::move(arguments))};
  }

  void describe(std::string& key) const override {
    append(key, settings_.blocks, settings_.fill, settings_.threshold, settings_.inputs,
           settings_.summed, settings_.mapped, settings_.vectors, settings_.unrounded);
  }

  Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const override {
    Problem problem = make_problem(settings_, inputs);
    // Hopper's tensor cores beat plain arithmetic from five vectors on, given enough tiles.
    bool early = limits.has_wgmma && info(problem.element()).bytes == 2 &&
                 problem.batch_count() * std::max(problem.m, problem.n) >= 32 * limits.cores;
    return (suits_gemm(problem, early ? 4 : most_vectors) ? gemm::plan : gemv::plan)(problem,
                                                                                     limits);
  }

  CpuTask cpu_task() const override {
    return [settings = settings_](const Views& views, const void* const* inputs,
                                  void* const* outputs) {
      Problem problem = make_problem(settings, views);
      (suits_gemm(problem, most_vectors) ? gemm::run_on_cpu : gemv::run_on_cpu)(problem, inputs,
                                                                                outputs[0]);
    };
  }

  Settings settings_;

 private:
  // An operand's gradient is a product of the cotangent and the other operand, under the
  // operand's own mask. A mask's is what it multiplies, times that one's unmasked gradient.
  mx::array gradient(Role role, const Arguments& forward, const mx::array& cotangent) {
    const auto& in = forward.arrays;
    auto [m, n, k] = settings_.blocks;
    if (role == role_out_mask) {
      Arguments unmasked = forward;
      unmasked.arrays[role] = all_kept(*in[role]);
      unmasked.settings.unrounded = true;
      return sum_like(*in[role], linear(unmasked), cotangent, {m, n}, stream());
    }
    bool left = role == role_a || role == role_lhs_mask;
    const mx::array& operand = *in[left ? role_a : role_b];
    Arguments backward = left ? Arguments{{cotangent, flipped(in[role_b]), in[role_lhs_mask],
                                           in[role_out_mask], flipped(in[role_rhs_mask])},
                                          {{m, k, n}}}
                              : Arguments{{flipped(in[role_a]), cotangent, in[role_rhs_mask],
                                           flipped(in[role_lhs_mask]), in[role_out_mask]},
                                          {{k, n, m}}};
    bool of_mask = role != role_a && role != role_b;
    auto& mask = backward.arrays[role_out_mask];
    if (of_mask) mask = all_kept(*mask);
    // Where the operand was broadcast the kernel sums as it goes, if one mask serves all terms.
    backward.arrays[role_out] = operand;
    backward.settings.summed = !mask || !has_more_batches(*mask, operand);
    backward.settings.unrounded = of_mask || !backward.settings.summed;
    mx::array result = product(backward);
    if (of_mask) {
      mx::array values = broadcast_like(operand, result, stream());
      return sum_like(*in[role], result, values,
                      {backward.settings.blocks.m, backward.settings.blocks.n}, stream());
    }
    return backward.settings.summed ? with_rank(result, operand.ndim(), 0, stream())
                                    : sum_like(operand, result, std::nullopt, {}, stream());
  }

  Arguments as_matrices(Arguments arguments) {
    for (int role = 0; role < roles; role++) {
      auto& array = arguments.arrays[role];
      if (array && settings_.is_vector(role)) array = mx::expand_dims(*array, -1, stream());
    }
    arguments.settings.vectors = false;
    return arguments;
  }

  std::optional<mx::array> flipped(const std::optional<mx::array>& array) {
    return array ? std::optional(mx::swapaxes(*array, -1, -2, stream())) : std::nullopt;
  }

  // Keeps every block, but still has the mask's batch shape.
  mx::array all_kept(const mx::array& mask) {
    mx::array bits = mx::astype(mx::stop_gradient(mask, stream()), mx::bool_, stream());
    return mx::equal(bits, bits, stream());
  }
};

// Derivatives are those of the plain product with the vector's dropped entries zeroed.
class MaskedGemv : public BlockMaskedMM {
 public:
  using BlockMaskedMM::BlockMaskedMM;

  const char* name() const override { return "MkMaskedGemv"; }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>& argnums) override {
    std::vector<mx::array> kept = tangents;
    for (size_t i = 0; i < argnums.size(); i++) {
      if (argnums[i] == role_b) kept[i] = zero_dropped(tangents[i], primals);
    }
    return BlockMaskedMM::jvp(with_zeros(primals), kept, argnums);
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents,
                             const std::vector<int>& argnums,
                             const std::vector<mx::array>& outputs) override {
    std::vector<mx::array> gradients =
        BlockMaskedMM::vjp(with_zeros(primals), cotangents, argnums, outputs);
    for (size_t i = 0; i < argnums.size(); i++) {
      if (argnums[i] != role_b) continue;
      gradients[i] = zero_dropped(gradients[i], primals);
      // Under vmap a threshold may have batches that the vector lacks.
      if (settings_.has(role_threshold))
        gradients[i] = sum_like(primals[role_b], gradients[i], std::nullopt, {}, stream());
    }
    return gradients;
  }

 protected:
  mx::array product(Arguments arguments) override {
    return masked_gemv(std::move(arguments), stream());
  }

 private:
  std::vector<mx::array> with_zeros(std::vector<mx::array> primals) {
    primals[role_b] = zero_dropped(primals[role_b], primals);
    return primals;
  }

  mx::array zero_dropped(const mx::array& values, const std::vector<mx::array>& primals) {
    if (settings_.threshold < 0 && !settings_.has(role_threshold)) return values;
    mx::Dtype working = mx::promote_types(values.dtype(), mx::float32);
    mx::array limit = settings_.has(role_threshold) ? primals[settings_.inputs[role_threshold]]
                                                    : mx::array(settings_.threshold, working);
    mx::array size = mx::astype(mx::abs(primals[role_b], stream()), working, stream());
    mx::array dropped = mx::stop_gradient(mx::less_equal(size, limit, stream()), stream());
    return mx::where(dropped, mx::array(0, values.dtype()), values, stream());
  }
};

}  // namespace

mx::array block_masked_mm(Arguments arguments, mx::Stream stream) {
  return make<BlockMaskedMM>(std::move(arguments), stream);
}

mx::array masked_gemv(Arguments arguments, mx::Stream stream) {
  return make<MaskedGemv>(std::move(arguments), stream);
}

}  // namespace mk::matmul
