#include "csrc/runtime/graph/op.h"

#include <numeric>

#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cache.h"
#include "csrc/runtime/cpu/host_memory.h"
#include "csrc/runtime/cpu/stream_queue.h"
#include "csrc/runtime/graph/in_place.h"
#include "mlx/backend/common/utils.h"
#include "mlx/ops.h"
#include "mlx/transforms.h"
#include "mlx/utils.h"

namespace mk {

// A plan with its kernels compiled and its tables in device memory.
struct Op::Program {
  std::vector<std::pair<Pipeline, std::vector<Binding>>> steps;
  std::vector<Scratch> scratch;
  std::vector<std::shared_ptr<const mx::array>> tables;
  std::vector<std::optional<mx::Strides>> output_strides;
  std::optional<int> donor;  // the input whose memory the result takes
  bool shares_scratch;
  bool reads_first_input;  // which may instead give only a shape

  size_t bytes() const {
    size_t total = 0;
    for (const auto& table : tables) total += table->nbytes();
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

// Calls that share scratch cannot overlap. With this much, each of them fills a GPU anyway.
constexpr int64_t least_shared_scratch_bytes = 8 << 20;

// An array's extents are 32-bit, so scratch has two of them.
mx::array unallocated(const Scratch& scratch) {
  int64_t lines = ceil_div(scratch.size, 1 << 30);
  mx::Shape shape = {int(lines), int(ceil_div(scratch.size, lines))};
  return mx::array(shape, dtype_of(scratch.element), nullptr, {});
}

void allocate_aligned(mx::array& array) {
  if (array.nbytes() < 1 << 16) return array.set_data(allocate(array.nbytes()));
  HostMemory memory(array.nbytes());
  // A new array's flags claim both orders, until its data is set.
  auto [size, by_rows, by_columns] = mx::check_contiguity(array.shape(), array.strides());
  array.set_data(std::move(memory.buffer), size, array.strides(), {true, by_rows, by_columns},
                 memory.offset);
}

// Gives each empty output its buffer, and returns whether that was all of them.
bool finish_empty(std::vector<mx::array>& outputs) {
  size_t empty = 0;
  for (mx::array& output : outputs) {
    if (output.size() == 0) output.set_data(mx::allocator::malloc(0)), empty++;
  }
  return empty == outputs.size();
}

// Keeps the output's own strides, for set_strides.
void take_memory(mx::array& output, const mx::array& input) {
  auto [size, by_rows, by_columns] = mx::check_contiguity(output.shape(), output.strides());
  output.copy_shared_buffer(input, output.strides(), {true, by_rows, by_columns}, size);
}

void share_values(mx::array& output, const mx::array& input) {
  mx::Strides strides = output.strides();
  for (size_t d = 0, own = 0; d < output.ndim(); d++) {
    if (output.shape(d) == 1) continue;
    while (input.shape(own) == 1) own++;
    strides[d] = input.strides(own++);
  }
  output.copy_shared_buffer(input, strides, input.flags(), input.data_size());
}

void set_strides(mx::array& array, const std::optional<mx::Strides>& strides) {
  if (!strides || *strides == array.strides() || array.size() == 0) return;
  auto [size, by_rows, by_columns] = mx::check_contiguity(array.shape(), *strides);
  array.copy_shared_buffer(array, *strides, {true, by_rows, by_columns}, size);
}

std::shared_ptr<const mx::array> on_device(const Table& table, mx::Device device) {
  static auto* shared = new SharedValues<mx::array>;
  auto make = [&] {
    std::vector<uint32_t> words = table.words();
    return mx::array(words.begin(), mx::Shape{int(words.size())}, mx::uint32);
  };
  if (table.key.empty()) return std::make_shared<mx::array>(make());
  std::string key = table.key;
  append(key, device.type, device.index);
  return shared->get(key, make);
}

// The formula as a function of some of its inputs, and those inputs.
template <typename Formula>
auto by_arguments(const Formula& formula, std::vector<mx::array> inputs,
                  const std::vector<int>& argnums) {
  std::vector<mx::array> picked;
  for (int argnum : argnums) picked.push_back(inputs[argnum]);
  auto function = [=](const std::vector<mx::array>& values) mutable {
    for (size_t i = 0; i < argnums.size(); i++) inputs[argnums[i]] = values[i];
    return formula(inputs);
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

std::vector<mx::array> Op::apply(std::shared_ptr<Op> op, std::vector<mx::array> inputs,
                                 const std::vector<mx::Dtype>& dtypes) {
  if (dtypes.size() == 1) return {apply(std::move(op), std::move(inputs), dtypes[0])};
  return mx::array::make_arrays(op->output_shapes(inputs), dtypes, op, inputs);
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
  if (auto* ready = ready_result(inputs, outputs[0])) return share_values(outputs[0], *ready);
  launch(gpu_launcher(), inputs, outputs);
}

void Op::eval_cpu(const std::vector<mx::array>& inputs, std::vector<mx::array>& outputs) {
  if (auto* ready = ready_result(inputs, outputs[0])) return share_values(outputs[0], *ready);
  if (cpu_launcher) return launch(*cpu_launcher, inputs, outputs);
  if (finish_empty(outputs)) return;
  Views views(inputs.begin(), inputs.end());
  mx::SmallVector<void*> results;
  mx::SmallVector<size_t> sizes;
  for (size_t i = 0; i < outputs.size(); i++) {
    mx::array& output = outputs[i];
    std::optional<mx::Strides> strides = output_strides(views, i);
    auto donor = donor_among(i == 0 ? donated_inputs(inputs, output) : 0, views, strides);
    if (output.size() > 0) donor ? take_memory(output, inputs[*donor]) : allocate_aligned(output);
    set_strides(output, strides);
    results.push_back(output.size() > 0 ? output.data<void>() : nullptr);
    sizes.push_back(output.nbytes());
  }
  mx::SmallVector<const void*> data;
  for (const mx::array& input : inputs) data.push_back(input.data<void>());
  queue_on_cpu(stream(), [task = cpu_task(), views = std::move(views), data = std::move(data),
                          results = std::move(results), sizes = std::move(sizes)] {
    try {
      task(views, data.data(), results.data());
    } catch (const std::bad_alloc&) {
      // MLX raises once, and counts the results as evaluated. These bits are NaN in every float.
      for (size_t i = 0; i < results.size(); i++) std::memset(results[i], 0xff, sizes[i]);
      throw OutOfMemory();
    }
  });
}

uint32_t Op::donated_inputs(const std::vector<mx::array>& inputs, const mx::array& output) const {
  uint32_t donated = 0;
  for (size_t i = 0; i < inputs.size(); i++) {
    const mx::array& x = inputs[i];
    if (x.is_donatable() && x.dtype() == output.dtype() && x.shape() == output.shape() &&
        works_in_place(inputs, i) && mx::is_donatable(x, output))
      donated |= 1u << i;
  }
  return donated;
}

Op::Program Op::build(Launcher& launcher, const Views& inputs, int outputs, uint32_t donated,
                      bool has_scratch) {
  GpuLimits limits = limits_override ? *limits_override : launcher.limits(stream());
  limits.tf32 = mx::env::enable_tf32();
  std::vector<std::optional<mx::Strides>> strides;
  for (int i = 0; i < outputs; i++) strides.push_back(output_strides(inputs, i));
  std::optional<int> donor = donor_among(donated, inputs, strides[0]);
  // Kernels store to aligned addresses.
  if (donor && inputs[*donor].misalignment != 0) donor.reset();
  for (;;) {
    Plan plan = gpu_plan(inputs, limits);
    bool reads_first_input = reads_input(plan, 0);
    if (donor) write_over_input(plan, *donor);
    int64_t scratch_bytes = 0;
    for (const Scratch& one : plan.scratch) scratch_bytes += one.size * info(one.element).bytes;
    Program program{{},
                    plan.scratch,
                    {},
                    strides,
                    donor,
                    scratch_bytes >= least_shared_scratch_bytes,
                    reads_first_input};
    if (program.shares_scratch) lend_scratch(plan);
    if (has_scratch) borrow_scratch(plan);
    for (Launch& launch : plan.launches) {
      launch.groups_per_core = std::max(1, limits.registers / launch.threads / launch.registers);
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
    for (const Table& table : plan.tables)
      program.tables.push_back(on_device(table, stream().device));
    return program;
  }
}

void Op::launch(Launcher& launcher, const std::vector<mx::array>& inputs,
                std::vector<mx::array>& outputs) {
  if (finish_empty(outputs)) return;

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
  uint32_t donated = donated_inputs(inputs, outputs[0]);
  append(key, donated);
  auto find_program = [&](bool has_scratch) {
    auto make = [&] {
      return build(launcher, Views(inputs.begin(), inputs.end()), outputs.size(), donated,
                   has_scratch);
    };
    return Program::cache().get(key += char(has_scratch), make, &Program::bytes);
  };
  auto program = find_program(false);

  thread_local LastScratch last;
  std::vector<mx::array> temporaries, arrays;
  for (const Scratch& scratch : program->scratch) temporaries.push_back(unallocated(scratch));
  if (program->shares_scratch) {
    bool runs_later =
        launcher.orders_scratch() || (program->reads_first_input && last.belongs_to(inputs[0]));
    if (runs_later && last.fill(stream().index, temporaries)) program = find_program(true);
  }
  if (program->donor) take_memory(outputs[0], inputs[*program->donor]);
  for (const auto& [pipeline, bindings] : program->steps) {
    arrays.clear();
    arrays.reserve(bindings.size());
    for (const Binding& binding : bindings) {
      arrays.push_back(binding.source == Source::input     ? inputs[binding.index]
                       : binding.source == Source::output  ? outputs[binding.index]
                       : binding.source == Source::scratch ? temporaries[binding.index]
                                                           : *program->tables[binding.index]);
    }
    pipeline.encode(arrays);
  }
  for (size_t i = 0; i < outputs.size(); i++) set_strides(outputs[i], program->output_strides[i]);
  if (program->shares_scratch) last.record(stream().index, outputs[0], temporaries);
  for (const auto& table : program->tables) temporaries.push_back(*table);
  if (!temporaries.empty()) launcher.keep(std::move(temporaries), stream());
}

}  // namespace mk
