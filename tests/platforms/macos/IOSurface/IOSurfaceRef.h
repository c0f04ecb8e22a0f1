// The little of Apple's SDK that metal-cpp's headers need, beyond what zig ships.
#pragma once

#include <mach/mach.h>

using IOSurfaceRef = struct __IOSurface*;
