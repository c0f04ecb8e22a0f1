// A plan is plain data: the launches that compute one problem on one kind of GPU.
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "csrc/runtime/element.h"
#include "csrc/runtime/gpu/limits.h"

namespace mk {

// A kernel's compile-time arguments: the members of the struct that it is a template over.
class Config {
 public:
  Config& type(const char* name, Element element) {
    text_ += std::string("  using ") + name + " = " + info(element).gpu_name + ";\n";
    return *this;
  }
  Config& number(const char* name, int value) { return add("int", name, std::to_string(value)); }
  Config& flag(const char* name, bool value) { return add("bool", name, value ? "true" : "false"); }
  // A constexpr function from an index to its value.
  Config& list(const char* name, const std::vector<int>& values) {
    text_ += std::string("  static constexpr int ") + name + "(int i) { return ";
    for (size_t i = 0; i < values.size(); i++)
      text_.append("i == ")
          .append(std::to_string(i))
          .append(" ? ")
          .append(std::to_string(values[i])) += " : ";
    text_ += "0; }\n";
    return *this;
  }
  Config& nested(const char* name, const Config& members) {
    text_ += std::string("  struct ") + name + " {\n" + members.text_ + "  };\n";
    return *this;
  }
  const std::string& text() const { return text_; }

 private:
  Config& add(const char* type, const char* name, const std::string& value) {
    text_.append("  MK_CONST ").append(type).append(" ").append(name) += " = " + value + ";\n";
    return *this;
  }

  std::string text_;
};

// A launch allocates the buffers that it creates. Only created buffers may be updated.
enum class Access { read, create, update };
enum class Source { input, output, scratch, table };

struct Binding {
  Source source;
  int index;
  Access access;
  Element element;
};

// Calls `function<Config>(buffers..., params, threadgroup memory, Position)` from `file`.
// The launcher adds `threads` to the configuration.
struct Launch {
  std::string file;
  std::string function;
  Config config;
  int64_t groups;
  int threads;
  int threadgroup_bytes = 0;
  // What a thread should get. Left to itself, CUDA saves registers by making loads wait.
  int registers = 64;
  int groups_per_core = 1;  // what follows from that, once Op has seen the limits
  std::vector<Binding> buffers;
  std::vector<int> arguments;  // which of the buffers the function gets, in its order
  std::string params_type;
  std::vector<uint32_t> params;
  // Words of the parameters that are 0 for every problem with this configuration. May be shorter.
  std::vector<bool> always_zero;

  // Metal's buffers may not alias, so one that the function takes twice gets one slot. Two inputs
  // that share memory still take two, but are only read.
  void bind(const std::vector<Binding>& bindings) {
    for (const Binding& binding : bindings) {
      auto slot = std::find_if(buffers.begin(), buffers.end(), [&](const Binding& other) {
        return other.source == binding.source && other.index == binding.index;
      });
      arguments.push_back(slot - buffers.begin());
      if (slot == buffers.end()) {
        buffers.push_back(binding);
      } else if (binding.access != Access::read) {
        slot->access = binding.access;
      }
    }
  }

  template <typename Struct>
  void add_params(const Struct& value) {
    static_assert(sizeof(Struct) % sizeof(uint32_t) == 0);
    size_t end = params.size();
    params.resize(end + sizeof(Struct) / sizeof(uint32_t));
    std::memcpy(params.data() + end, &value, sizeof(Struct));
  }
};

struct Scratch {
  Element element;
  int64_t size;
};

// Constants in device memory. Those that take long to make have a key, and plans share them.
struct Table {
  std::function<std::vector<uint32_t>()> words;
  std::string key;
};

struct Plan {
  std::vector<Launch> launches;
  std::vector<Scratch> scratch;
  std::vector<Table> tables;
};

// Moving a value to and from memory takes as long as about this many multiply-adds.
constexpr int64_t memory_work = 128;

// Adds `groups` groups in as few launches as the limits allow. set_params(launch, first group)
// fills in each one's parameters.
template <typename SetParams>
void add_launches(Plan& plan, Launch launch, int64_t groups, int64_t work_per_group,
                  const GpuLimits& limits, SetParams set_params) {
  // MLX passes a CUDA grid as a 32-bit count of threads.
  int64_t most =
      std::clamp<int64_t>(limits.max_launch_work / work_per_group, 1, (1 << 30) / launch.threads);
  for (int64_t first = 0; first < groups; first += most) {
    launch.groups = std::min(most, groups - first);
    set_params(plan.launches.emplace_back(launch), first);
    for (Binding& binding : launch.buffers) {
      if (binding.access == Access::create) binding.access = Access::update;
    }
  }
}

}  // namespace mk
