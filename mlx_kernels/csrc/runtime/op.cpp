#include "runtime/op.h"

#include <numeric>

#include "mlx/backend/common/utils.h"
#include "mlx/ops.h"
#include "mlx/transforms.h"
#include "mlx/utils.h"
#include "runtime/arithmetic.h"
#include "runtime/cache.h"
#include "runtime/cpu_queue.h"
#include "runtime/host_memory.h"

namespace mk {

// A plan with its kernels compiled and its tables in device memory.
struct Op::Program {
  std::vector<std::pair<Pipeline, std::vector<Binding>>> steps;
  std::vector<Scratch> scratch;
  std::vector<mx::array> tables;
  std::optional<mx::Strides> output_strides;

  size_t bytes() const {
    size_t total = 0;
    for (const mx::array& table : tables) total += table.nbytes();
    return total;
  }

  // Never destroyed: MLX's allocator, which the tables need, may go first.
  static Cache<Program>& cache() {
    static auto* programs = new Cache<Program>(1024, 512 << 20);
    return *programs;
  }
};

namespace {

std::optional<GpuLimits> limits_override;
Launcher* cpu_launcher = nullptr;

// An array's extents are 32-bit, so scratch has two of them.
mx::array unallocated(const Scratch& scratch) {
  int64_t lines = ceil_div(scratch.size, 1 << 30);
  mx::Shape shape = {int(lines), int(ceil_div(scratch.size, lines))};
  return mx::array(shape, dtype_of(scratch.element), nullptr, {});
}

void allocate_aligned(mx::array& array) {
  if (array.nbytes() < 1 << 16) return array.set_data(mx::allocator::malloc(array.nbytes()));
  HostMemory memory(array.nbytes());
  // A new array's flags claim both orders, until its data is set.
  auto [size, by_rows, by_columns] = mx::check_contiguity(array.shape(), array.strides());
  array.set_data(std::move(memory.buffer), size, array.strides(), {true, by_rows, by_columns},
                 memory.offset);
}

void set_strides(std::vector<mx::array>& arrays, const std::optional<mx::Strides>& strides) {
  if (!strides || *strides == arrays[0].strides()) return;
  auto [size, by_rows, by_columns] = mx::check_contiguity(arrays[0].shape(), *strides);
  for (mx::array& array : arrays)
    array.copy_shared_buffer(array, *strides, {true, by_rows, by_columns}, size);
}

// The formula as a function of some of its inputs, and those inputs.
template <typename Formula>
auto by_arguments(const Formula& formula, std::vector<mx::array> inputs,
                  const std::vector<int>& argnums) {
  std::vector<mx::array> picked;
  for (int argnum : argnums) picked.push_back(inputs[argnum]);
  auto function = [=](const std::vector<mx::array>& values) mutable {
    for (size_t i = 0; i < argnums.size(); i++) inputs[argnums[i]] = values[i];
    return std::vector{formula(inputs)};
  };
  return std::pair(function, picked);
}

}  // namespace

void override_launches(std::optional<GpuLimits> limits, Launcher* on_cpu) {
  limits_override = limits;
  cpu_launcher = on_cpu;
  Op::Program::cache().clear();
}

mx::array as_constant(const mx::array& array, mx::Stream stream) {
  // A finished array has no gradient to stop, and every node costs a small call a microsecond.
  return array.has_primitive() || array.is_tracer() ? mx::stop_gradient(array, stream) : array;
}

mx::array with_rank(const mx::array& array, int rank, int position, mx::Stream stream) {
  int missing = rank - int(array.ndim());
  if (missing == 0) return array;
  std::vector<int> axes(std::abs(missing));
  std::iota(axes.begin(), axes.end(), position);
  return missing > 0 ? mx::expand_dims(array, axes, stream) : mx::squeeze(array, axes, stream);
}

mx::array Op::apply(std::shared_ptr<Op> op, std::vector<mx::array> inputs, mx::Dtype dtype) {
  mx::Shape shape = std::move(op->output_shapes(inputs)[0]);
  return mx::array(std::move(shape), dtype, std::move(op), std::move(inputs));
}

mx::array batch_first(const mx::array& array, int axis, mx::Stream stream) {
  return axis < 0 ? mx::expand_dims(array, 0, stream) : mx::moveaxis(array, axis, 0, stream);
}

std::vector<mx::array> batch_first_in_one_rank(const std::vector<mx::array>& inputs,
                                               const std::vector<int>& axes, mx::Stream stream) {
  std::vector<mx::array> moved;
  size_t rank = 0;
  for (size_t i = 0; i < inputs.size(); i++)
    rank = std::max(rank, moved.emplace_back(batch_first(inputs[i], axes[i], stream)).ndim());
  for (mx::array& array : moved) array = with_rank(array, rank, 1, stream);
  return moved;
}

std::pair<std::vector<mx::array>, std::vector<int>> Op::vmap(const std::vector<mx::array>& inputs,
                                                             const std::vector<int>& axes) {
  std::vector<mx::array> results = batched(inputs, axes);
  bool mapped = std::ranges::max(axes) >= 0;
  for (mx::array& result : results) {
    if (!mapped) result = mx::squeeze(result, 0, stream());
  }
  return {results, std::vector<int>(results.size(), mapped ? 0 : -1)};
}

mx::array Op::sum_of_terms(const std::vector<mx::array>& primals,
                           const std::vector<mx::array>& tangents, const std::vector<int>& argnums,
                           const std::function<mx::array(int, const mx::array&)>& term) {
  std::optional<mx::array> total;
  for (size_t i = 0; i < argnums.size(); i++) {
    mx::array next =
        term(argnums[i], mx::astype(tangents[i], primals[argnums[i]].dtype(), stream()));
    total = total ? mx::add(*total, next, stream()) : next;
  }
  return *total;
}

mx::array Op::multilinear_jvp(const std::vector<mx::array>& primals,
                              const std::vector<mx::array>& tangents,
                              const std::vector<int>& argnums,
                              const std::function<mx::array(std::vector<mx::array>)>& op) {
  return sum_of_terms(primals, tangents, argnums, [&](int argnum, const mx::array& tangent) {
    std::vector<mx::array> inputs = primals;
    inputs[argnum] = tangent;
    return op(std::move(inputs));
  });
}

std::vector<mx::array> Op::jvp_of(const Formula& formula, const std::vector<mx::array>& primals,
                                  const std::vector<mx::array>& tangents,
                                  const std::vector<int>& argnums) {
  auto [function, arguments] = by_arguments(formula, primals, argnums);
  return mx::jvp(function, arguments, tangents).second;
}

std::vector<mx::array> Op::vjp_of(const Formula& formula, const std::vector<mx::array>& primals,
                                  const std::vector<mx::array>& cotangents,
                                  const std::vector<int>& argnums) {
  auto [function, arguments] = by_arguments(formula, primals, argnums);
  return mx::vjp(function, arguments, cotangents).second;
}

bool Op::is_equivalent(const Primitive& other) const {
  std::string ours, theirs;
  describe(ours);
  static_cast<const Op&>(other).describe(theirs);
  return ours == theirs;
}

void Op::eval_gpu(const std::vector<mx::array>& inputs, std::vector<mx::array>& outputs) {
  if (auto* ready = ready_result(inputs, outputs[0])) return outputs[0].copy_shared_buffer(*ready);
  launch(gpu_launcher(), inputs, outputs);
}

void Op::eval_cpu(const std::vector<mx::array>& inputs, std::vector<mx::array>& outputs) {
  if (auto* ready = ready_result(inputs, outputs[0])) return outputs[0].copy_shared_buffer(*ready);
  if (cpu_launcher) return launch(*cpu_launcher, inputs, outputs);
  mx::SmallVector<void*> results;
  for (mx::array& output : outputs) {
    // MLX gives up an array only once nothing else can see it.
    const mx::array& x = inputs[0];
    bool reuses = works_in_place(x) && x.is_donatable() && x.flags().row_contiguous &&
                  x.shape() == output.shape() && x.dtype() == output.dtype();
    reuses ? output.copy_shared_buffer(x) : allocate_aligned(output);
    if (output.size() > 0) results.push_back(output.data<void>());
  }
  if (results.empty()) return;
  Views views(inputs.begin(), inputs.end());
  set_strides(outputs, output_strides(views));
  mx::SmallVector<const void*> data;
  for (const mx::array& input : inputs) data.push_back(input.data<void>());
  queue_on_cpu(stream(),
               [task = cpu_task(), views = std::move(views), data = std::move(data),
                results = std::move(results)] { task(views, data.data(), results.data()); });
}

Op::Program Op::build(Launcher& launcher, const Views& inputs) {
  GpuLimits limits = limits_override ? *limits_override : launcher.limits(stream());
  limits.tf32 = mx::env::enable_tf32();
  for (;;) {
    Plan plan = gpu_plan(inputs, limits);
    Program program{{}, plan.scratch, {}, output_strides(inputs)};
    for (const Launch& launch : plan.launches) {
      Pipeline pipeline = launcher.compile(launch, stream());
      if (pipeline.max_threads < launch.threads) {
        if (pipeline.max_threads >= limits.max_threads || pipeline.max_threads < 256) {
          throw std::runtime_error(std::string("[") + name() + "] The GPU allows only " +
                                   std::to_string(pipeline.max_threads) + " threads in a group.");
        }
        limits.max_threads = power_below(pipeline.max_threads);
        break;
      }
      program.steps.emplace_back(std::move(pipeline), launch.buffers);
    }
    if (program.steps.size() < plan.launches.size()) continue;
    for (const auto& table : plan.tables) {
      program.tables.emplace_back(table.begin(), mx::Shape{int(table.size())}, mx::uint32);
    }
    return program;
  }
}

void Op::launch(Launcher& launcher, const std::vector<mx::array>& inputs,
                std::vector<mx::array>& outputs) {
  if (outputs[0].size() == 0) {
    for (mx::array& output : outputs) output.set_data(mx::allocator::malloc(0));
    return;
  }

  thread_local std::string key;
  key = name();
  describe(key);
  append(key, stream().index, mx::env::enable_tf32());
  for (const mx::array& input : inputs) {
    append(key, input.dtype().val(), uint8_t(misalignment_of(input)), input.ndim());
    for (size_t axis = 0; axis < input.ndim(); axis++) {
      append(key, input.shape()[axis], input.strides()[axis]);
    }
  }
  auto program = Program::cache().get(
      key, [&] { return build(launcher, Views(inputs.begin(), inputs.end())); }, &Program::bytes);

  std::vector<mx::array> temporaries, arrays;
  for (const Scratch& scratch : program->scratch) temporaries.push_back(unallocated(scratch));
  for (const auto& [pipeline, bindings] : program->steps) {
    arrays.clear();
    arrays.reserve(bindings.size());
    for (const Binding& binding : bindings) {
      arrays.push_back(binding.source == Source::input     ? inputs[binding.index]
                       : binding.source == Source::output  ? outputs[binding.index]
                       : binding.source == Source::scratch ? temporaries[binding.index]
                                                           : program->tables[binding.index]);
    }
    pipeline.encode(arrays);
  }
  set_strides(outputs, program->output_strides);
  temporaries.insert(temporaries.end(), program->tables.begin(), program->tables.end());
  if (!temporaries.empty()) launcher.keep(std::move(temporaries), stream());
}

}  // namespace mk
