// A Hadamard transform as passes over memory, for the GPU and the CPU alike.
#pragma once

#include <functional>
#include <memory>

#include "csrc/runtime/view.h"
#include "metal/hadamard/params.h"

namespace mk::hadamard {

// The matrix H_m of H = kron(H_m, H_2^k). There is one for each order.
class Factor {
 public:
  // `entries` is row-major, with -1 or +1 in each byte.
  Factor(int order, const int8_t* entries);

  int order() const { return order_; }
  bool negative(int row, int column, bool transposed) const {
    return entries_[transposed ? column * order_ + row : row * order_ + column] < 0;
  }
  // Whether each 2 x 2 block off the diagonal is +-[[1, 1], [1, -1]], as in Paley II.
  bool is_paired() const { return paired_; }
  // For the CPU: [row][group] holds the signs of four columns, as cpu_kernel.h describes.
  const uint16_t* lookup(bool transposed) const { return lookups_[transposed].data(); }

 private:
  int order_;
  bool paired_;
  std::vector<int8_t> entries_;
  std::vector<uint16_t> lookups_[2];
};

struct Settings {
  std::shared_ptr<const Factor> factor;
  int axis;    // negative, so that it holds under vmap
  int length;  // of one transform
  bool blocked;
  double scale;
  bool inverse;
};

using Dims = mx::SmallVector<Dim>;

// Transforms the middle axis of (rows, length, columns) into a dense array of that shape.
struct Pass {
  Dims rows;     // innermost first, at least one
  Dims columns;  // innermost first, perhaps none
  int order;
  int64_t length;
  int64_t in_stride;
  int64_t sign_stride;
  Element in, sign, out;
  int in_misalignment, sign_misalignment;
  bool signs_before, signs_after, transposed, paired;
  double scale;

  int64_t run() const { return length / order; }
  int64_t row_count() const;
  int64_t column_count() const;
  int64_t size() const { return row_count() * length * column_count(); }
  // Whether the input is one run of memory, in the order of the output.
  bool in_is_dense() const;
};

Element result_element(Element input);

// The fewest passes that `fits` accepts. All but the last write the working precision.
std::vector<Pass> make_passes(const Settings& settings, const Views& inputs,
                              const std::function<bool(const Pass&)>& fits);

}  // namespace mk::hadamard
