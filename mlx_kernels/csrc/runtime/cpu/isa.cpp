#include "csrc/runtime/cpu/isa.h"

#include <atomic>
#include <stdexcept>

namespace mk {

namespace {

#if defined(__x86_64__)

constexpr const char* names[] = {"baseline", "avx2", "avx512"};

// Keep in step with the flags in CMakeLists.txt.
Isa best_isa() {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::baseline;
  bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vnni");
  return avx512 ? Isa::avx512 : Isa::avx2;
}

#else

constexpr const char* names[] = {"neon"};

Isa best_isa() {
  return Isa::baseline;
}

#endif

std::atomic<Isa> selected = best_isa();

}  // namespace

std::vector<std::string> isa_names() {
  std::vector<std::string> result;
  for (int isa = int(best_isa()); isa >= 0; isa--) result.push_back(names[isa]);
  return result;
}

std::string isa_name() {
  return names[int(selected_isa())];
}

void select_isa(const std::string& name) {
  std::string known;
  for (int isa = int(best_isa()); isa >= 0; isa--) {
    if (name == names[isa]) return selected.store(Isa(isa));
    known += std::string(known.empty() ? "" : ", ") + names[isa];
  }
  throw std::invalid_argument("[set_simd] This processor has no variant '" + name +
                              "'. It runs: " + known + ".");
}

Isa selected_isa() {
  return selected;
}

}  // namespace mk
