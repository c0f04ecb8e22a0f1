#pragma once
#include <cstdlib>
#include <string>
inline int knob(const char* name, int value) {
  const char* text = std::getenv((std::string("K_") + name).c_str());
  return text ? std::atoi(text) : value;
}
