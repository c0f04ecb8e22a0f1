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

bool reads_input(const Plan& plan, int input) {
  return !plan.launches.empty() &&
         std::ranges::any_of(plan.launches[0].buffers, [&](Binding binding) {
           return binding.source == Source::input && binding.index == input;
         });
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

namespace {

void update_scratch_in_place_of(Access access, Plan& plan) {
  for (Launch& launch : plan.launches) {
    for (Binding& binding : launch.buffers) {
      if (binding.source == Source::scratch && binding.access == access)
        binding.access = Access::update;
    }
  }
}

}  // namespace

void lend_scratch(Plan& plan) {
  update_scratch_in_place_of(Access::read, plan);
}

void borrow_scratch(Plan& plan) {
  update_scratch_in_place_of(Access::create, plan);
}

void LastScratch::record(int stream, const mx::array& result,
                         const std::vector<mx::array>& scratch) {
  result_ = result.data_shared_ptr();
  // Borrowed buffers are already recorded, under their owners.
  if (!scratch[0].data_shared_ptr()->is_owned()) return;
  stream_ = stream;
  buffers_.clear();
  for (const mx::array& array : scratch)
    buffers_.push_back({array.data_shared_ptr(), array.nbytes()});
}

bool LastScratch::fill(int stream, std::vector<mx::array>& scratch) const {
  if (stream != stream_ || scratch.size() > buffers_.size()) return false;
  std::vector<std::shared_ptr<mx::allocator::Data>> owners;
  for (size_t i = 0; i < scratch.size(); i++) {
    if (!owners.emplace_back(buffers_[i].data.lock()) || buffers_[i].bytes < scratch[i].nbytes())
      return false;
  }
  for (size_t i = 0; i < scratch.size(); i++) {
    scratch[i].set_data(
        mx::allocator::Data(owners[i]->buffer(), [owner = owners[i]](mx::allocator::Buffer) {}));
  }
  return true;
}

}  // namespace mk
