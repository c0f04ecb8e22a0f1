#include "csrc/runtime/gpu/source.h"

#include <numeric>
#include <set>
#include <sstream>

#include "csrc/runtime/arithmetic.h"

namespace mk {

namespace {

// Neither run-time compiler can open our files, so each is pasted in where it is first included.
void paste(const std::string& file, std::set<std::string>& pasted, std::string& out) {
  if (!pasted.insert(file).second) return;
  constexpr std::string_view include = "#include \"";
  std::istringstream lines{std::string(kernel_files().at(file))};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(include)) {
      paste(line.substr(include.size(), line.rfind('"') - include.size()), pasted, out);
    } else if (line != "#pragma once") {
      out += line + "\n";
    }
  }
}

std::string config_struct(const Launch& launch) {
  return "struct Config {\n" + Config(launch.config).number("threads", launch.threads).text() +
         "};\n";
}

std::string preamble(const Launch& launch) {
  std::set<std::string> pasted;
  std::string out;
  paste(launch.file, pasted, out);
  return out + "\n" + config_struct(launch) + "\n";
}

std::string buffer_argument(const Launch& launch, size_t slot) {
  const Binding& binding = launch.buffers[slot];
  return std::string(binding.access == Access::read ? "const " : "") + "device " +
         info(binding.element).gpu_name + "* buffer" + std::to_string(slot);
}

std::vector<size_t> cuda_order(const Launch& launch) {
  std::vector<size_t> slots(launch.buffers.size());
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::stable_partition(
      slots, [&](size_t slot) { return launch.buffers[slot].access != Access::create; });
  return slots;
}

std::string call(const Launch& launch) {
  std::string text = "  mk::" + launch.function + "<Config>(";
  for (int slot : launch.arguments) text += "buffer" + std::to_string(slot) + ", ";
  return text + "params,\n      reinterpret_cast<threadgroup float*>(memory), position);\n}\n";
}

}  // namespace

bool cuda_passes(const Launch& launch, size_t word) {
  if (word < launch.always_zero.size() && launch.always_zero[word]) return false;
  return word % 2 == 0 || launch.params[word] != 0;
}

std::string kernel_name(const Launch& launch) {
  std::string identity = launch.function + launch.params_type + config_struct(launch) +
                         std::to_string(launch.threadgroup_bytes) + "," +
                         std::to_string(launch.groups_per_core);
  // CUDA passes created buffers last. Launches that differ in nothing else share their kernel.
  for (const Binding& binding : launch.buffers)
    identity += {char(binding.access == Access::read), char(binding.element)};
  for (size_t slot : cuda_order(launch)) identity += char(slot);
  identity.append(launch.arguments.begin(), launch.arguments.end());
  std::ostringstream name;
  name << "mk_" << launch.function.substr(launch.function.rfind(':') + 1) << "_" << std::hex
       << std::hash<std::string>{}(identity);
  return name.str();
}

std::string cuda_name(const Launch& launch) {
  std::string passed;
  for (size_t i = 0; i < launch.params.size(); i++) passed += char(cuda_passes(launch, i));
  return kernel_name(launch) + "_" + std::to_string(std::hash<std::string>{}(passed));
}

std::string metal_source(const Launch& launch) {
  std::ostringstream out;
  // With a bound of one simdgroup, barriers are reported to give wrong values on an M2.
  int bound = std::max(launch.threads, 2 * simd_lanes);
  out << preamble(launch) << "[[kernel, max_total_threads_per_threadgroup(" << bound << ")]] void "
      << kernel_name(launch) << "(\n";
  size_t slot = 0;
  for (; slot < launch.buffers.size(); slot++) {
    out << "    " << buffer_argument(launch, slot) << " [[buffer(" << slot << ")]],\n";
  }
  out << "    constant mk::" << launch.params_type << "& params [[buffer(" << slot << ")]],\n"
      << "    uint group [[threadgroup_position_in_grid]],\n"
      << "    uint simdgroup [[simdgroup_index_in_threadgroup]],\n"
      << "    uint lane [[thread_index_in_simdgroup]]) {\n"
      << "  threadgroup float4 memory["
      << std::max<int64_t>(1, ceil_div(launch.threadgroup_bytes, 16)) << "];\n"
      << "  mk::Position position = {group, simdgroup * mk::simd_lanes + lane};\n"
      << call(launch);
  return out.str();
}

std::string cuda_source(const Launch& launch) {
  std::ostringstream out, words;
  out << preamble(launch) << "extern \"C\" __global__ void __launch_bounds__(" << launch.threads
      << ", " << launch.groups_per_core << ") " << cuda_name(launch) << "(\n";
  for (size_t slot : cuda_order(launch)) out << "    " << buffer_argument(launch, slot) << ",\n";
  for (size_t i = 0; i < launch.params.size(); i++) {
    if (cuda_passes(launch, i)) out << (i ? ", " : "    ") << "uint word" << i;
    words << (cuda_passes(launch, i) ? "word" + std::to_string(i) : "0") << ", ";
  }
  out << ") {\n"
      << "  extern __shared__ __align__(1024) float4 memory[];\n"
      << "  uint words[] = {" << words.str() << "};\n"
      << "  mk::" << launch.params_type << " params;\n"
      << "  memcpy(&params, words, sizeof(params));\n"
      << "  __builtin_assume(threadIdx.x < Config::threads);\n"
      << "  mk::Position position = {blockIdx.x, threadIdx.x};\n"
      << call(launch);
  return out.str();
}

}  // namespace mk
