// A linear convolution as circular ones: of the whole signal, or of blocks that overlap. A short
// filter is applied directly instead.
#pragma once

#include <array>
#include <optional>

#include "csrc/fft/planning/direct.h"
#include "csrc/fft/planning/tree.h"

namespace mk::fft {

// Blocks of more than so many points are slower by a factor.
struct Comfort {
  int points;
  double slowdown;
};

// Result t is entry offset + t of the full convolution of inputs 0 and 1.
struct Convolution {
  int axis;  // from the end
  int offset;
  bool correlates;  // input 1 is reversed and conjugated first
  mx::Shape shape;
  Element out;

  struct Jobs {
    Job signal, filter;
    int filter_input;
  };

  // The two inputs, without the samples that no result needs.
  std::array<End, 2> ends_of(const Views& inputs) const;
  std::optional<DirectConvolution> as_direct(const Views& inputs) const;
  Jobs jobs(const Views& inputs, Comfort comfort) const;
};

// Divides a filter's spectrum into passes as its convolution is.
void follow(Job& filter, const Tree& convolution);

}  // namespace mk::fft
