// The base of every primitive. A kernel family gives it graph rules, a GPU plan and a CPU task.
#pragma once

#include <optional>
#include <sstream>

#include "csrc/runtime/gpu/launcher.h"
#include "csrc/runtime/view.h"
#include "mlx/primitives.h"
#include "mlx/utils.h"

namespace mk {

class Op : public mx::Primitive {
 public:
  using Primitive::Primitive;

  // The graph node for `op` on `inputs`, whose shapes it checks.
  static mx::array apply(std::shared_ptr<Op> op, std::vector<mx::array> inputs, mx::Dtype dtype);
  // The same for an op with several outputs, which may differ in shape.
  static std::vector<mx::array> apply(std::shared_ptr<Op> op, std::vector<mx::array> inputs,
                                      const std::vector<mx::Dtype>& dtypes);

  void eval_cpu(const std::vector<mx::array>& inputs, std::vector<mx::array>& outputs) final;
  void eval_gpu(const std::vector<mx::array>& inputs, std::vector<mx::array>& outputs) final;
  bool is_equivalent(const Primitive& other) const final;
  std::pair<std::vector<mx::array>, std::vector<int>> vmap(const std::vector<mx::array>& inputs,
                                                           const std::vector<int>& axes) final;

 protected:
  // Runs later on the stream's thread, when the primitive may be gone: capture by value.
  using CpuTask =
      std::function<void(const Views& views, const void* const* inputs, void* const* outputs)>;

  // Appends every setting that the result depends on.
  virtual void describe(std::string& key) const = 0;
  // An output is dense. It has this order in memory, or row-major order if there is none.
  virtual std::optional<mx::Strides> output_strides(const Views& inputs, int output) const {
    return std::nullopt;
  }
  // Whether the kernels may write the first output over this input, if it has the same dtype and
  // layout.
  virtual bool works_in_place(const std::vector<mx::array>& inputs, int index) const {
    return false;
  }
  // An input that is the result as it stands, but for axes of size 1, so that nothing has to run.
  virtual const mx::array* ready_result(const std::vector<mx::array>&, const mx::array&) const {
    return nullptr;
  }
  // Neither is called if all outputs are empty, and neither may touch one that is.
  virtual Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const = 0;
  virtual CpuTask cpu_task() const = 0;

  // The op on inputs that are mapped over `axes` (-1 if not). Its outputs' first axis is the mapped
  // one.
  virtual std::vector<mx::array> batched(const std::vector<mx::array>& inputs,
                                         const std::vector<int>& axes) = 0;

  // The sum of term(argnum, tangent), with each tangent in its input's dtype.
  mx::array sum_of_terms(const std::vector<mx::array>& primals,
                         const std::vector<mx::array>& tangents, const std::vector<int>& argnums,
                         const std::function<mx::array(int, const mx::array&)>& term);
  // The jvp of an op that is linear in each input by itself. `op` applies it to other inputs.
  mx::array multilinear_jvp(const std::vector<mx::array>& primals,
                            const std::vector<mx::array>& tangents, const std::vector<int>& argnums,
                            const std::function<mx::array(std::vector<mx::array>)>& op);

  // A fused kernel's derivatives are those of the same formula in simpler ops.
  using Formula = std::function<std::vector<mx::array>(const std::vector<mx::array>& inputs)>;
  static std::vector<mx::array> jvp_of(const Formula& formula,
                                       const std::vector<mx::array>& primals,
                                       const std::vector<mx::array>& tangents,
                                       const std::vector<int>& argnums);
  static std::vector<mx::array> vjp_of(const Formula& formula,
                                       const std::vector<mx::array>& primals,
                                       const std::vector<mx::array>& cotangents,
                                       const std::vector<int>& argnums);

 private:
  struct Program;
  void launch(Launcher& launcher, const std::vector<mx::array>& inputs,
              std::vector<mx::array>& outputs);
  Program build(Launcher& launcher, const Views& inputs, int outputs, uint32_t donated,
                bool has_scratch);
  // A bit for each input that MLX gives up, and that is of a kind to become the result.
  uint32_t donated_inputs(const std::vector<mx::array>& inputs, const mx::array& output) const;

  friend void override_launches(std::optional<GpuLimits>, Launcher*);
};

template <typename... Parts>
[[noreturn]] void refuse(const char* op, const Parts&... parts) {
  std::ostringstream message;
  ((message << "[" << op << "] ") << ... << parts);
  throw std::invalid_argument(message.str());
}

// Stops the gradient of an input that has none, such as a bool mask.
mx::array as_constant(const mx::array& array, mx::Stream stream);

// Adds or removes axes of size 1 at `position`, until the array has this rank.
mx::array with_rank(const mx::array& array, int rank, int position, mx::Stream stream);

// For vmap: moves the mapped axis to the front, or adds one of size 1 there.
mx::array batch_first(const mx::array& array, int axis, mx::Stream stream);
// The same for inputs that broadcast, which then all have one rank.
std::vector<mx::array> batch_first_in_one_rank(const std::vector<mx::array>& inputs,
                                               const std::vector<int>& axes, mx::Stream stream);

// For tests: plans for other limits, and runs work on CPU streams through a launcher.
void override_launches(std::optional<GpuLimits> limits, Launcher* on_cpu);

}  // namespace mk
