// Chooses among the builds of a CPU kernel. Files named *_simd.cpp are compiled once for each.
#pragma once

#include <string>
#include <vector>

namespace mk {

enum class Isa { baseline, avx2, avx512 };

// What this processor can run, best first. The baseline is called "neon" on Arm.
std::vector<std::string> isa_names();
std::string isa_name();
void select_isa(const std::string& name);
Isa selected_isa();

}  // namespace mk

// MK_DECLARE_VARIANTS(Type, name) declares the constant that each build defines as
// MK_ISA::name, and selected_##name(), which returns the one in use.
#if defined(__x86_64__)
#define MK_DECLARE_VARIANTS(Type, name)                                     \
  namespace baseline {                                                      \
  extern const Type name;                                                   \
  }                                                                         \
  namespace avx2 {                                                          \
  extern const Type name;                                                   \
  }                                                                         \
  namespace avx512 {                                                        \
  extern const Type name;                                                   \
  }                                                                         \
  inline const Type& selected_##name() {                                    \
    const Type* variants[] = {&baseline::name, &avx2::name, &avx512::name}; \
    return *variants[int(selected_isa())];                                  \
  }
#else
#define MK_DECLARE_VARIANTS(Type, name)  \
  namespace baseline {                   \
  extern const Type name;                \
  }                                      \
  inline const Type& selected_##name() { \
    return baseline::name;               \
  }
#endif
