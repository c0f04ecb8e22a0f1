// The constants of a plan, as floats. Roots are computed in double.
#pragma once

#include "csrc/fft/planning/tree.h"

namespace mk::fft {

using Floats = std::vector<float>;

// A line FFT's constants. Offsets count complex values.
struct LineFftTable {
  Floats values;
  int pair_roots = 0, half_roots = 0, chirp = 0, filter = 0;
  int order = 0;  // Rader's powers of a generator, one to a float

  explicit LineFftTable(const LineFft& line_fft);
  // Adds a stage's roots as [radix - 1][span], and returns their offset. Of every `period` bins
  // that the stage joins, only the first `kept` are in the span.
  int add_stage(int radix, int span, int kept = 1, int period = 1);
  // The roots j k of a prime, for j and k from 1 to half of it, in rows padded to a multiple.
  int add_matrix(int radix, int multiple);
};

// The roots of a stage's butterflies at these bins, as [bin][radix - 1].
Floats roots_by_butterfly(int radix, int span, const std::vector<int>& bins);

// What a cosine transform of type 2 turns its bins by.
Floats cosine_roots(int n);

// What the first pass of a tree multiplies by, and the last undoes. It has a spare vector's worth.
Floats weights_of(const Job& job, const Tree& tree);
// For a chirped tree, in the order of its scratch.
Floats filter_of(const Job& job, const Tree& tree);
// All that those two depend on. For millions of points they take seconds, so plans share them.
std::string table_key(const char* table, const Job& job, const Tree& tree);

}  // namespace mk::fft
