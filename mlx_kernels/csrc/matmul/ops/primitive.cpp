// The masked products' place in the graph: shapes, derivatives and vmap.
#include "csrc/matmul/ops/primitive.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/broadcast/sum_to.h"
#include "csrc/matmul/ops/cpu_task.h"
#include "csrc/matmul/ops/gpu_plan.h"
#include "csrc/matmul/ops/gradient.h"
#include "csrc/matmul/ops/shapes.h"
#include "csrc/runtime/cache.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::matmul {

namespace {

template <typename Primitive>
mx::array make(Arguments arguments, mx::Stream stream) {
  std::vector<mx::array> inputs;
  for (int role = 0; role < roles; role++) {
    const auto& array = arguments.arrays[role];
    arguments.settings.inputs[role] = array ? inputs.size() : -1;
    if (!array) continue;
    bool constant =
        role == role_threshold || role == role_out || !mx::issubdtype(array->dtype(), mx::floating);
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
    return {checked_shape(settings_, inputs)};
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>& argnums) override {
    return {sum_of_terms(primals, tangents, argnums, [&](int argnum, const mx::array& tangent) {
      Arguments arguments = arguments_of(primals);
      Role role = role_of(argnum);
      arguments.arrays[role] = tangent;
      // Scales and biases add up, where everything else multiplies.
      if (settings_.format.coding == quantized::affine && Settings::is_part_of_b(role)) {
        auto& other = arguments.arrays[role == role_scales ? role_biases : role_scales];
        other = filled_like(*other, 0, other->dtype(), stream());
      }
      return product(without_fill_or_threshold(std::move(arguments)));
    })};
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents,
                             const std::vector<int>& argnums,
                             const std::vector<mx::array>&) override {
    mx::array cotangent = mx::astype(cotangents[0], primals[0].dtype(), stream());
    std::vector<mx::array> gradients;
    for (int argnum : argnums) {
      Role role = role_of(argnum);
      Arguments forward = arguments_of(primals);
      if (!settings_.vectors) {
        gradients.push_back(gradient_for(role, forward, cotangent));
        continue;
      }
      mx::array of_matrix =
          gradient_for(role, as_matrices(forward), mx::expand_dims(cotangent, -1, stream()));
      gradients.push_back(settings_.is_vector(role) ? mx::squeeze(of_matrix, -1, stream())
                                                    : of_matrix);
    }
    return gradients;
  }

 protected:
  virtual mx::array product(Arguments arguments) {
    return block_masked_mm(std::move(arguments), stream());
  }

  Role role_of(int argnum) const {
    return Role(std::ranges::find(settings_.inputs, argnum) - settings_.inputs.begin());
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
      if (!settings_.has_only_leading_axes(role))
        rank = std::max<int>(rank, array->ndim() - settings_.matrix_axes(role));
    }
    for (int role = 0; role < roles; role++) {
      auto& array = arguments.arrays[role];
      if (array && !settings_.has_only_leading_axes(role))
        array = with_rank(*array, rank + settings_.matrix_axes(role), 1, stream());
    }
    arguments.settings.mapped++, arguments.settings.leading++;
    return {product(std::move(arguments))};
  }

  void describe(std::string& key) const override {
    append(key, settings_.blocks, settings_.fill, settings_.threshold, settings_.inputs,
           settings_.summed, settings_.mapped, settings_.leading, settings_.vectors,
           settings_.unrounded, settings_.format, settings_.transposed, settings_.sorted);
  }

  Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const override {
    return plan_product(make_problem(settings_, inputs), limits);
  }

  CpuTask cpu_task() const override {
    return [settings = settings_](const Views& views, const void* const* inputs,
                                  void* const* outputs) {
      run_product(make_problem(settings, views), inputs, outputs[0]);
    };
  }

  Settings settings_;

 private:
  mx::array gradient_for(Role role, const Arguments& forward, const mx::array& cotangent) {
    auto same_op = [&](Arguments arguments) { return product(std::move(arguments)); };
    return gradient(role, forward, cotangent, same_op, stream());
  }

  Arguments as_matrices(Arguments arguments) {
    for (int role = 0; role < roles; role++) {
      auto& array = arguments.arrays[role];
      if (array && settings_.is_vector(role)) array = mx::expand_dims(*array, -1, stream());
    }
    arguments.settings.vectors = false;
    return arguments;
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
