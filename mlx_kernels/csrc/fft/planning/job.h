// A batch of transforms along one axis, with all that happens as they are read and written.
#pragma once

#include "csrc/fft/planning/port.h"
#include "csrc/runtime/dims.h"
#include "csrc/runtime/view.h"

namespace mk::fft {

using Dims = mx::SmallVector<Dim, 4>;

enum class Purpose {
  transform,
  convolve,  // circularly, with a filter's spectrum
  spectrum   // of a filter, in the order that its convolution wants
};

struct Job {
  Purpose purpose = Purpose::transform;
  Kind kind = complex_to_complex;
  int n;
  End in, out;
  Dims batch;
  bool framed = false;
  float scale = 1, edge = 1;
  Window window = {};         // none if it is empty
  float power = 0;            // if not 0, magnitudes to this power are written
  Filterbank bank = {};       // none if it has no bins
  float first = 1;            // the factor of a cosine transform's first coefficient
  int fixed_lengths[2] = {};  // a spectrum's passes before the last are those of its convolution

  // Whether an end's neighbours in memory belong to different transforms.
  bool across(const End& end, int64_t Dim::* stride) const {
    int64_t distance = std::abs(batch[0].*stride);
    return batch[0].extent > 1 && distance != 0 && distance < std::abs(end.samples.stride);
  }
  bool in_across() const { return across(in, &Dim::in_stride); }
  bool out_across() const { return !out.dense && bank.bins == 0 && across(out, &Dim::out_stride); }
};

// Small batches are planned for their size, and all others alike.
inline int64_t batch_class(const Job& job) {
  return std::min<int64_t>(size_of(job.batch), 64);
}

// The array along `axis`, which counts from the end.
End end_of(const View& view, int axis);
End end_of(Element element, int count, int64_t stride);

// Adds a batch dimension outside the others.
void add_batch(Job& job, const Dim& dim);
// After the last: puts the input's neighbours first, unless the output is dense in their order.
void finish_batch(Job& job);

}  // namespace mk::fft
