#include "csrc/matmul/gemm/unpack.h"

#include "csrc/matmul/launch.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::gemm {

using namespace matmul;

void unpack(Plan& plan, Problem& p, const GpuLimits& limits) {
  Operand unpacked = {p.operands[role_b].input, p.element(), 0,
                      p.quantized_along_k ? Strides{1, p.k} : Strides{p.n, 1},
                      int(plan.scratch.size())};
  plan.scratch.push_back({p.element(), p.n * p.k});

  Problem job = p;
  job.operands[role_out] = unpacked;
  Launch launch = start_launch("gemm", job, limits);
  launch.file = "metal/matmul/gemm/unpack.h", launch.function = "gemm::unpack";
  launch.threads = 256;
  launch.registers = 32;
  int64_t values = launch.threads * quantized::run_length(p.format.bits, p.format.group);
  launch.threadgroup_bytes = values * info(p.element()).bytes;
  Header header = job.header();
  add_launches(plan, launch, ceil_div(p.n * p.k, values), values * memory_work, limits,
               [&](Launch& part, int64_t first_group) {
                 header.first_group = first_group;
                 part.add_params(header);
               });

  p.format = {};
  p.operands[role_b] = unpacked;
  p.operands[role_scales] = p.operands[role_biases] = p.operands[role_threshold];
}

}  // namespace mk::gemm
