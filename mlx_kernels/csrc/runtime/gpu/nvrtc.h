#pragma once

#include <string>

namespace mk {

// Compiles CUDA source to machine code for a compute capability, such as 90 for 9.0.
std::string compile_cubin(const std::string& source, int capability);

}  // namespace mk
