// What a GPU has. Planners learn about the hardware from here alone.
#pragma once

#include <cstdint>

namespace mk {

// Every GPU that we run on has simdgroups, or warps, of this many threads.
constexpr int simd_lanes = 32;

struct GpuLimits {
  int max_threads;          // in a threadgroup
  int threadgroup_bytes;    // the most memory that one threadgroup can have
  int cores;                // NVIDIA calls them streaming multiprocessors
  int64_t max_launch_work;  // multiply-adds that one launch may take, to stay under a watchdog
  bool has_wgmma = false;   // Hopper's asynchronous matrix instructions
  int registers = 65536;    // of 32 bits, shared by the threads on a core
  // Whether the planners' tables were timed on this maker's GPUs. If not, plans are cautious: they
  // leave registers to spare, need few variants of a kernel, and give every core work.
  bool is_tuned = true;
  // Whether matrix units and arithmetic take pairs of half-precision values, as NVIDIA's do.
  // That arithmetic must keep subnormal values, which the decoding of small floats relies on.
  bool has_pair_units = false;
  bool tf32 = false;  // float32 products may round their operands, as in mx.matmul
};

// What every Apple GPU allows, with the cores and registers of an M1. The launcher reads the true
// count of cores. Pipelines may allow fewer threads, and are then planned again.
constexpr GpuLimits apple_limits = {512, 32 << 10, 8, int64_t(1) << 35, false, 53248, false};

}  // namespace mk
