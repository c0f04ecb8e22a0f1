// Lists of dimensions, innermost first. A family's Dim has an extent, and a stride for each array.
#pragma once

#include <algorithm>
#include <cstdint>

namespace mk {

template <typename Dims>
int64_t size_of(const Dims& dims) {
  int64_t size = 1;
  for (const auto& dim : dims) size *= dim.extent;
  return size;
}

// Adds a dimension outside the others, as part of the last if every one of the `strides` allows.
// Each of those is a member of Dim: a stride, or an array of them.
template <typename Dims, typename Dim, typename... Strides>
void extend(Dims& dims, const Dim& dim, Strides Dim::*... strides) {
  if (dims.empty()) return dims.push_back(dim);
  Dim& inner = dims.back();
  auto continues = [&](auto ours, auto theirs) { return theirs == ours * inner.extent; };
  auto all_continue = [&]<typename Stride>(const Stride& ours, const Stride& theirs) {
    if constexpr (std::is_array_v<Stride>) {
      return std::ranges::equal(ours, theirs, continues);
    } else {
      return continues(ours, theirs);
    }
  };
  if (inner.extent == 1) {
    inner = dim;
  } else if (dim.extent == 1 || (all_continue(inner.*strides, dim.*strides) && ...)) {
    inner.extent *= dim.extent;
  } else {
    dims.push_back(dim);
  }
}

}  // namespace mk
