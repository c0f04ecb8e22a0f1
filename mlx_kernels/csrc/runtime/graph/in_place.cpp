#include "csrc/runtime/graph/in_place.h"

namespace mk {

std::optional<int> donor_among(uint32_t donated, const Views& inputs,
                               const std::optional<mx::Strides>& result_strides) {
  for (int i = 0; donated >> i; i++) {
    if (!(donated >> i & 1)) continue;
    const View& input = inputs[i];
    mx::Strides strides = result_strides ? *result_strides : row_major_strides(input.shape);
    bool alike = true;
    for (size_t d = 0; d < strides.size(); d++)
      alike &= input.shape[d] == 1 || input.strides[d] == strides[d];
    if (alike) return i;
  }
  return std::nullopt;
}

void write_over_input(Plan& plan, int input) {
  for (Launch& launch : plan.launches) {
    std::vector<Binding> bindings;
    for (int slot : launch.arguments) {
      Binding& binding = bindings.emplace_back(launch.buffers[slot]);
      if (binding.source == Source::input && binding.index == input)
        binding.source = Source::output, binding.index = 0;
      if (binding.source == Source::output && binding.index == 0 &&
          binding.access == Access::create)
        binding.access = Access::update;
    }
    launch.buffers.clear(), launch.arguments.clear();
    launch.bind(bindings);
  }
}

void borrow_scratch(Plan& plan) {
  for (Launch& launch : plan.launches) {
    for (Binding& binding : launch.buffers) {
      if (binding.source == Source::scratch && binding.access == Access::create)
        binding.access = Access::update;
    }
  }
}

void LastScratch::record(std::string_view key, const mx::array& result,
                         const std::vector<mx::array>& scratch) {
  // Borrowed buffers are already recorded, under their owners.
  if (!scratch[0].data_shared_ptr()->is_owned()) return;
  key_ = key;
  result_ = result.data_shared_ptr();
  buffers_.clear();
  for (const mx::array& array : scratch)
    buffers_.push_back({array.data_shared_ptr(), array.shape(), array.dtype()});
}

std::vector<mx::array> LastScratch::if_followed_by(std::string_view key,
                                                   const mx::array& input) const {
  if (key != key_ || result_.lock() != input.data_shared_ptr()) return {};
  std::vector<mx::array> scratch;
  for (const Buffer& buffer : buffers_) {
    auto owner = buffer.data.lock();
    if (!owner) return {};
    scratch.emplace_back(buffer.shape, buffer.dtype, nullptr, std::vector<mx::array>{})
        .set_data(mx::allocator::Data(owner->buffer(), [owner](mx::allocator::Buffer) {}));
  }
  return scratch;
}

}  // namespace mk
