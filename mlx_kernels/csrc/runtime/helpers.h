// Other threads that join in the calling thread's work.
#pragma once

#include <functional>

namespace mk {

int default_thread_count();

// Calls `work` on this thread, and on up to `helpers` others that are free before it returns.
// It must not throw.
void run_with_helpers(int helpers, const std::function<void()>& work);

// Ends the threads, and so frees their stacks and buffers. New ones start as they are needed.
void dismiss_helpers();

}  // namespace mk
