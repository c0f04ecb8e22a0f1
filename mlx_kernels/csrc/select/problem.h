// A selection with its layouts, for the GPU and the CPU alike.
#pragma once

#include "csrc/runtime/view.h"
#include "metal/select/params.h"

namespace mk::selection {

// The inputs are the values, and perhaps a second array of their rank, which broadcasts to them.
struct Settings {
  Kind kind;
  int row_axes = 1;       // the last ones
  int64_t count = 0;      // k, or kth, which may count from the end
  double share = 0;       // q or p
  bool detailed = false;  // whether a quantile gives its neighbours and the fraction between them
  const char* op;         // opens error messages
};

struct Problem {
  Settings settings;
  Element element, second;
  int misalignment;
  bool has_where;
  mx::SmallVector<Dim, 4> dims;  // as Params lists them
  int row_rank;
  Header header;

  int bytes() const { return info(element).bytes; }
  bool is_signed() const { return element >= Element::i8; }
  int fraction_bits() const;
};

Problem make_problem(const Settings& settings, const Views& inputs);

// That of a quantile.
inline Element real_element(Element element) {
  return element >= Element::f16 ? element : Element::f32;
}

}  // namespace mk::selection
