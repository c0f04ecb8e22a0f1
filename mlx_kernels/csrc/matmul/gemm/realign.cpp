#include "csrc/matmul/gemm/realign.h"

#include "csrc/runtime/arithmetic.h"

namespace mk::gemm {

using namespace matmul;

void realign(Plan& plan, Problem& p, Role role, bool along_rows, const GpuLimits& limits) {
  Operand& operand = p.operands[role];
  int chunk = 16 / info(operand.element).bytes;
  std::vector<CopyDim> dims;
  int64_t size = 1;
  auto add = [&](int64_t extent, int64_t& stride) {
    if (stride == 0) return;
    dims.push_back({extent, std::exchange(stride, size)});
    size = round_up(size * extent, chunk);
  };
  int64_t rows = role == role_a ? p.m : p.k, columns = role == role_a ? p.k : p.n;
  if (along_rows) add(columns, operand.strides.column);
  add(rows, operand.strides.row);
  if (!along_rows) add(columns, operand.strides.column);
  for (BatchDims* list : {&p.batch, &p.summed}) {
    for (BatchDim& dim : *list) add(dim.extent, dim.strides[role]);
  }
  operand.misalignment = 0;
  operand.scratch = plan.scratch.size();
  plan.scratch.push_back({operand.element, size});

  Launch launch{"metal/matmul/gemm/realign.h", "gemm::realign"};
  launch.config.type("T", operand.element)
      .type("Index", size < 1 << 30 ? Element::u32 : Element::u64)
      .number("rank", dims.size());
  launch.threads = 256;
  launch.registers = 32;
  launch.bind({{Source::input, operand.input, Access::read, operand.element},
               {Source::scratch, operand.scratch, Access::create, operand.element}});
  launch.params_type = "matmul::CopyParams<" + std::to_string(dims.size()) + ">";
  add_launches(plan, launch, ceil_div(size / chunk, launch.threads),
               launch.threads * chunk * memory_work, limits,
               [&](Launch& part, int64_t first_group) {
                 part.add_params(CopyHeader{size / chunk, first_group});
                 for (const CopyDim& dim : dims) part.add_params(dim);
               });
}

}  // namespace mk::gemm
