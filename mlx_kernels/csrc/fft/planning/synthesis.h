// From frames' spectra to a signal. Frames go through scratch a piece at a time.
#pragma once

#include "csrc/fft/planning/direction.h"

namespace mk::fft {

struct Synthesis {
  Job job;  // the frames' transforms
  Element out;
  Overlap shape;
  Padding padding;
  bool normalizes;  // by the sum of the squared windows
  bool windowed;    // the window is input 1

  std::vector<Piece> pieces(int64_t most_frames) const;
  int parts() const { return part_count(job.out.element); }
};

}  // namespace mk::fft
