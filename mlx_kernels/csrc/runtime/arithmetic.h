// Integer helpers for planners.
#pragma once

#include <bit>

#include "metal/portable/language.h"

namespace mk {

constexpr int64_t round_up(int64_t a, int64_t multiple) {
  return ceil_div(a, multiple) * multiple;
}

// The nearest powers of two. Both are at least 1.
constexpr int64_t power_below(int64_t a) {
  return a < 1 ? 1 : std::bit_floor(uint64_t(a));
}

constexpr int64_t power_above(int64_t a) {
  return a < 1 ? 1 : std::bit_ceil(uint64_t(a));
}

// The largest power of two that divides `a`, or each of several numbers if it is their bitwise or.
constexpr int64_t power_dividing(int64_t a) {
  return a & -a;
}

constexpr int log2_of(int64_t power) {
  return std::countr_zero(uint64_t(power));
}

}  // namespace mk
