// The linear map between n samples and their spectrum, which all the transforms share.
#pragma once

#include "csrc/fft/planning/job.h"

namespace mk::fft {

// Forward, bin k is scale * edge(k) * sum(x[j] exp(-2 pi i j k / n)). The inverse is its adjoint.
struct Direction {
  int n;
  bool real;  // the samples are, and the spectrum ends in the middle
  bool inverse;
  double scale;
  float edge = 1;           // of a real spectrum's two real bins; 1 at all others
  bool conjugated = false;  // whether the spectrum is stored as its conjugate
  // If not 0, this is the cosine transform of type 2, and that is its first coefficient's factor.
  float cosine = 0;
  bool folds = false;  // whether it is of type 4 instead, which is its own adjoint. n is even.

  // As NumPy means them: `scale` is the whole factor of the transform or of its inverse.
  static Direction usual(int n, bool real, bool inverse, double scale) {
    return real && inverse ? Direction{n, true, true, 2 * scale, 0.5}
                           : Direction{n, real, inverse, scale};
  }
  Direction adjoint() const { return {n, real, !inverse, scale, edge, conjugated, cosine, folds}; }
  int bins() const { return real && !cosine ? n / 2 + 1 : n; }

  void describe(std::string& key) const;
  Job job(End in, End out) const;
};

// Adds the job's batch from an input and its output, whose last `skipped_in` and `skipped_out`
// axes are not part of it.
void add_leading_axes(Job& job, const View& in, int skipped_in, const mx::Strides& out,
                      int skipped_out);

}  // namespace mk::fft
