// Attention's kernels on the CPU, and the search for the cells that they can skip.
#include "csrc/attention/cpu_backward.h"
#include "csrc/attention/cpu_decode.h"
#include "csrc/attention/cpu_forward.h"

namespace mk::MK_ISA {

namespace {

struct IdRange {
  int32_t least, most;

  IdRange(const int32_t* ids, int64_t stride, int count) : least(*ids), most(*ids) {
    for (int i = 1; i < count; i++) {
      least = ids[i * stride] < least ? ids[i * stride] : least;
      most = ids[i * stride] > most ? ids[i * stride] : most;
    }
  }
};

int classify_mask(const CpuAttention& job, const AttentionArrays& arrays, int64_t head, int query,
                  int rows, int key, int count) {
  const attention::Strides& strides = job.header.strides[role_mask];
  bool is_bytes = job.elements[role_mask] == Element::boolean && strides.column == 1;
  uint8_t any_seen = 0, all_plain = 1;
  for (int row = query; row < query + (strides.row ? rows : 1) && (all_plain || !any_seen); row++) {
    if (is_bytes) {
      const uint8_t* entries = arrays.at<uint8_t>(role_mask, head, row, key);
      for (int i = 0; i < count; i++) any_seen |= entries[i], all_plain &= entries[i];
      continue;
    }
    float biases[tile_rows];
    arrays.read_mask(head, row, key, count, biases);
    for (int i = 0; i < count; i++)
      any_seen |= biases[i] != minus_infinity, all_plain &= biases[i] == 0;
  }
  return !any_seen ? cell_empty : all_plain ? cell_full : cell_mixed;
}

void classify_rows(const CpuAttention& job, int64_t begin, int64_t end) {
  const Header& header = job.header;
  for (int64_t number = begin; number < end; number++) {
    int64_t line = number / header.cell_rows, head = line % header.cell_heads;
    int query = number % header.cell_rows * job.cell,
        rows = least<int64_t>(job.cell, header.queries - query);
    AttentionArrays arrays(job, line / header.cell_heads);
    for (int key = 0; key < int(header.keys); key += job.cell) {
      int count = least<int>(job.cell, header.keys - key), cell = cell_full;
      // One row of cells stands for all queries, if no array tells them apart.
      if (header.cell_rows > 1 &&
          cell_of_band(header.band, query, query + rows - 1, key, key + count - 1) == cell_empty)
        cell = cell_empty;
      if (!arrays.keeps_block(head, query, key)) cell = cell_empty;
      if (job.data[role_key_segments] && cell != cell_empty) {
        IdRange ours(arrays.at<int32_t>(role_query_segments, 0, query, 0),
                     header.strides[role_query_segments].row, rows);
        IdRange theirs(arrays.at<int32_t>(role_key_segments, 0, 0, key),
                       header.strides[role_key_segments].column, count);
        cell = cell_of_segments(ours.least, ours.most, theirs.least, theirs.most);
      }
      if (job.data[role_mask] && cell != cell_empty)
        cell = least(cell, classify_mask(job, arrays, head, query, rows, key, count));
      *arrays.at<uint8_t>(role_cells, head, query / job.cell, key / job.cell) = cell;
    }
  }
}

}  // namespace

extern const attention::CpuKernel attention_kernel = {classify_rows,
                                                      {run_forward_tasks},
                                                      {run_decoding_tasks, join_decoded},
                                                      {run_backward_tasks, join_key_sums}};

}  // namespace mk::MK_ISA
