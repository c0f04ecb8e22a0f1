// The text that a launch compiles: its file from metal/, with an entry point around it.
#pragma once

#include <map>
#include <string_view>

#include "csrc/runtime/gpu/plan.h"

namespace mk {

// Every file under metal/, embedded by the build.
const std::map<std::string_view, std::string_view>& kernel_files();

// The entry point's name. Launches have the same one exactly when they have the same source.
std::string kernel_name(const Launch& launch);

// Buffers take slots in the launch's order, and the parameters take the next.
std::string metal_source(const Launch& launch);

// Each argument costs the host time, so high words that are 0 are compiled in instead. That
// also shortens the kernel's 64-bit arithmetic.
bool cuda_passes(const Launch& launch, size_t word);
std::string cuda_name(const Launch& launch);

// Arguments come as MLX passes them: existing buffers, created buffers, then parameter words.
std::string cuda_source(const Launch& launch);

}  // namespace mk
