// The thread pool, whose workers join in the calling thread's work.
#pragma once

#include <functional>

namespace mk {

int default_thread_count();

// Calls `work` on this thread, and on up to `workers` others that are free before it returns.
// It must not throw.
void run_in_pool(int workers, const std::function<void()>& work);

// Ends the threads, and so frees their stacks and buffers. New ones start as they are needed.
void end_pool_threads();

}  // namespace mk
