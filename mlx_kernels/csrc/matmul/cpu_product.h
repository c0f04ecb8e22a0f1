// What the CPU's SIMD variants are told about a masked product. Plain data; see
// csrc/runtime/simd/vector.h.
#pragma once

#include "csrc/quantized/format.h"
#include "csrc/runtime/cpu/isa.h"
#include "csrc/runtime/element.h"
#include "metal/matmul/params.h"

namespace mk::matmul {

struct Problem;

// The most rows in a GEMV task, for a row-major and for a column-major matrix.
constexpr int max_row_rows = 64, max_column_rows = 4096;

// How a GEMV reads its matrix: by the runs that masks keep, whole and through a buffer, or by many
// short lines at once.
enum class GemvWalk { kept_runs, staged, short_lines };

struct CpuArrays {
  const char* data[roles];  // null for an absent array
  // The numbers of the terms to sum, if not all.
  const int64_t* terms;
  int64_t term_count;
};

struct CpuProduct {
  const void* data[roles];  // null for an absent array
  Element elements[roles];
  Strides strides[roles];
  const BatchDim *batch, *summed;
  int batch_rank, summed_rank;
  int64_t m, n, k, terms;
  int m_shift, n_shift, k_shift;
  double fill, threshold;
  bool has_threshold, along_k;
  GemvWalk walk;
  Element element;
  quantized::Format format;
  bool quantized_along_k;
  BatchDim stacks[2];
  const int64_t* term_numbers;

  // One task computes this many rows and columns of one product in the batch.
  int64_t task_rows, task_columns;
};

struct CpuKernel {
  size_t (*scratch_bytes)(const CpuProduct& product);
  void (*run_tasks)(const CpuProduct& product, int64_t begin, int64_t end, void* scratch);
};

// `problem` must outlive the result. It may be the transpose of the one that `arrays` are for.
CpuProduct describe_for_cpu(const Problem& problem, const CpuArrays& arrays);
void run_tasks(const CpuKernel& kernel, const CpuProduct& product, int64_t batch_count,
               int64_t task_cost);

}  // namespace mk::matmul

namespace mk {
MK_DECLARE_VARIANTS(matmul::CpuKernel, gemm_kernel)
MK_DECLARE_VARIANTS(matmul::CpuKernel, gemv_kernel)
MK_DECLARE_VARIANTS(matmul::CpuKernel, quantized_gemv_kernel)
}  // namespace mk
