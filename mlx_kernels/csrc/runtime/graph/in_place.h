// Lets a call take over the memory of an input that MLX donates, and of the call before it.
#pragma once

#include <optional>

#include "csrc/runtime/gpu/plan.h"
#include "csrc/runtime/view.h"

namespace mk {

// The first of the `donated` inputs (a bit for each) that is laid out as the result will be.
std::optional<int> donor_among(uint32_t donated, const Views& inputs,
                               const std::optional<mx::Strides>& result_strides);

// Whether the first launch does, which the others then follow.
bool reads_input(const Plan& plan, int input);
// Makes the plan's first output and that input one buffer.
void write_over_input(Plan& plan, int input);
// Makes each launch count as a writer of its scratch, so that the next borrower waits for readers
// too.
void lend_scratch(Plan& plan);
// Makes the plan use scratch that already exists.
void borrow_scratch(Plan& plan);

// A GPU holds a call's scratch until it has run, so a queue of calls would hold one each. A later
// call on the stream can use the same scratch, if it runs after that one.
class LastScratch {
 public:
  void record(int stream, const mx::array& result, const std::vector<mx::array>& scratch);
  // Whether this is the result of the last call that used the scratch.
  bool belongs_to(const mx::array& array) const {
    return result_.lock() == array.data_shared_ptr();
  }
  // Gives its buffers to these unallocated arrays, if they are still there and large enough.
  bool fill(int stream, std::vector<mx::array>& scratch) const;

 private:
  struct Buffer {
    std::weak_ptr<mx::allocator::Data> data;
    size_t bytes;
  };

  int stream_ = -1;
  std::weak_ptr<mx::allocator::Data> result_;
  std::vector<Buffer> buffers_;
};

}  // namespace mk
