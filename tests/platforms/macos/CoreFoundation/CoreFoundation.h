// The little of Apple's SDK that metal-cpp and the Metal launcher need, beyond what zig ships.
#pragma once

#include <dispatch/dispatch.h>

using CFTimeInterval = double;
using CFTypeRef = const void*;
using CFAllocatorRef = const struct __CFAllocator*;
using CFDictionaryRef = const struct __CFDictionary*;
using CFMutableDictionaryRef = struct __CFDictionary*;
using CFNumberRef = const struct __CFNumber*;
using CFStringRef = const struct __CFString*;
enum CFNumberType : long { kCFNumberIntType = 9 };

#define CFSTR(text) ((CFStringRef)__builtin___CFStringMakeConstantString(text))

extern "C" {
extern const CFAllocatorRef kCFAllocatorDefault;
unsigned char CFNumberGetValue(CFNumberRef number, CFNumberType type, void* value);
void CFRelease(CFTypeRef object);
}
