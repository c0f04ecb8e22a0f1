// Threads for the CPU kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace mk {

int thread_count();
void set_thread_count(int count);

// Calls body(begin, end) on ranges that together cover [0, count). `cost` is the work of one
// item, in elements touched; little work stays on the calling thread. Results must not depend
// on where the ranges are cut. What a body throws on any thread is thrown to the caller.
void parallel_for(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& body);

// The calling thread's own buffer, aligned to a page. It lasts until the thread's next call.
void* thread_scratch(size_t bytes);

}  // namespace mk
