// Lets a call take over the memory of an input that MLX donates, and of the call before it.
#pragma once

#include <optional>

#include "csrc/runtime/gpu/plan.h"
#include "csrc/runtime/view.h"

namespace mk {

// The first of the `donated` inputs (a bit for each) that is laid out as the result will be.
std::optional<int> donor_among(uint32_t donated, const Views& inputs,
                               const std::optional<mx::Strides>& result_strides);

// Makes the plan's first output and that input one buffer.
void write_over_input(Plan& plan, int input);
// Makes the plan use scratch that already exists.
void borrow_scratch(Plan& plan);

// A GPU holds a call's scratch until it has run, so a queue of calls would hold one each. A call
// that reads the result of one like it must wait for that anyway, and can use the same scratch.
class LastScratch {
 public:
  void record(std::string_view key, const mx::array& result, const std::vector<mx::array>& scratch);
  // The recorded scratch, or none if it is gone or this call does not follow that one.
  std::vector<mx::array> if_followed_by(std::string_view key, const mx::array& input) const;

 private:
  struct Buffer {
    std::weak_ptr<mx::allocator::Data> data;
    mx::Shape shape;
    mx::Dtype dtype;
  };

  std::string key_;
  std::weak_ptr<mx::allocator::Data> result_;
  std::vector<Buffer> buffers_;
};

}  // namespace mk
