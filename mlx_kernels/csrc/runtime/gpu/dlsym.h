// Functions of libraries that MLX's CUDA build has loaded, so that ours links to none of them.
#pragma once

#include <dlfcn.h>

#include <initializer_list>
#include <stdexcept>
#include <string>

namespace mk {

template <typename Signature>
Signature* find_symbol(std::initializer_list<const char*> libraries, const char* symbol) {
  for (const char* library : libraries) {
    if (void* handle = dlopen(library, RTLD_NOW | RTLD_NOLOAD)) {
      if (void* address = dlsym(handle, symbol)) return reinterpret_cast<Signature*>(address);
    }
  }
  throw std::runtime_error(std::string("[mlx_kernels] Found no ") + symbol + " in " +
                           *libraries.begin() + ". The GPU needs mlx[cuda12] or mlx[cuda13].");
}

}  // namespace mk
