// Element types, without MLX's headers, which the SIMD variants must not include.
#pragma once

#include <cstdint>

namespace mk {

// In the order of mlx::core::Dtype::Val.
enum class Element { boolean, u8, u16, u32, u64, i8, i16, i32, i64, f16, f32, f64, bf16, c64 };

struct ElementInfo {
  int bytes;
  const char* gpu_name;
};

const ElementInfo& info(Element element);

}  // namespace mk
