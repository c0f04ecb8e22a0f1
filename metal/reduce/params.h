// What the host tells a reduction kernel.
#pragma once

#include "portable/language.h"

namespace mk {
namespace reduce {

// Python names them in this order. A set of them is a bit mask.
enum Operator {
  op_sum,
  op_prod,
  op_min,
  op_max,
  op_absmax,
  op_all,
  op_any,
  op_argmin,
  op_argmax,
  op_mean,
  op_var,
  op_std,
  op_logsumexp,
  operators
};

// Softmax writes an output for each value, from the state of op_logsumexp.
enum Normalize { no_softmax, plain_softmax, log_softmax };

struct Dim {
  int64_t extent;
  int64_t stride;
  int64_t where_stride;
  int64_t out_stride;
};

struct Header {
  int64_t outputs;
  int64_t length;  // values for each output
  int64_t share;   // steps of a row that one threadgroup takes
  int64_t splits;
  int64_t first_group;
  float ddof;
  uint32_t misalignment;  // of the input, in elements
};

// The kept dimensions and then the reduced ones, each innermost first.
template <int Rank>
struct Params {
  Header header;
  Dim dims[Rank];
};

// Threadgroup memory and scratch hold a state in this many bytes.
MK_CONST int state_bytes = 40;

}  // namespace reduce
}  // namespace mk
