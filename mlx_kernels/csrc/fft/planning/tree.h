// Divides a job into passes, at the least cost to a machine.
#pragma once

#include "csrc/fft/planning/job.h"
#include "csrc/fft/planning/line_fft.h"

namespace mk::fft {

// One, two or three factors, with a line FFT for each. All but the last are transformed as columns.
struct Tree {
  std::vector<LineFft> line_ffts;
  int size;                // their product: n, or the padded length of Bluestein's algorithm
  bool chirped = false;    // whether it is the latter
  int bundle = 1;          // transforms that lie side by side in scratch
  double cost = INFINITY;  // of one transform

  // The positions that one transform takes in scratch.
  int scratch() const;
};

Tree choose_tree(const Job& job, const Machine& machine);

struct Pass {
  LineFft line_fft;
  Port in, out;
  int inner, outer;
  Situation situation;
  Twiddle twiddle = no_twiddle;
  int twiddle_length = 1;
  float scale = 1, edge = 1;
};

std::vector<Pass> passes_of(const Job& job, const Tree& tree);

}  // namespace mk::fft
