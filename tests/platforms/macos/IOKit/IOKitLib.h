// The little of Apple's SDK that the Metal launcher needs to count the GPU's cores.
#pragma once

#include <CoreFoundation/CoreFoundation.h>
#include <mach/mach.h>

using io_service_t = mach_port_t;

extern "C" {
extern const mach_port_t kIOMainPortDefault;
CFMutableDictionaryRef IOServiceMatching(const char* name);
io_service_t IOServiceGetMatchingService(mach_port_t port, CFDictionaryRef matching);
CFTypeRef IORegistryEntryCreateCFProperty(io_service_t entry, CFStringRef key,
                                          CFAllocatorRef allocator, uint32_t options);
kern_return_t IOObjectRelease(io_service_t object);
}
