#include "csrc/runtime/cpu/parallel_for.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <memory>

#include "csrc/runtime/cpu/thread_pool.h"

namespace mk {

namespace {

// Waking a thread takes about as long as this many elements do.
constexpr int64_t least_work = 1 << 16;
// More ranges than threads, so that a slow or busy core holds nobody up.
constexpr int64_t ranges_per_thread = 8;

std::atomic<int> threads = default_thread_count();

}  // namespace

int thread_count() {
  return threads;
}

void set_thread_count(int count) {
  if (threads.exchange(count) > count) end_pool_threads();
}

void parallel_for(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& body) {
  int64_t worthwhile = std::min(count, count * cost / least_work);
  int workers = threads;
  if (worthwhile < 2 || workers < 2) return body(0, count);
  int64_t ranges = std::min(worthwhile, workers * ranges_per_thread);
  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  run_in_pool(std::min<int64_t>(workers, ranges) - 1, [&] {
    try {
      for (int64_t range; (range = next++) < ranges;)
        body(count * range / ranges, count * (range + 1) / ranges);
    } catch (...) {
      next = ranges;
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

void* thread_scratch(size_t bytes) {
  struct alignas(4096) Page {
    char bytes[4096];
  };
  thread_local std::unique_ptr<Page[]> pages;
  thread_local size_t size = 0;
  // An unusually large buffer goes back at the next call that does not need it.
  if (bytes > size || size > std::max<size_t>(2 * bytes, 16 << 20)) {
    size_t count = (bytes + sizeof(Page) - 1) / sizeof(Page);
    pages.reset(), size = 0;
    pages.reset(new Page[count]);
    size = count * sizeof(Page);
  }
  return pages.get();
}

}  // namespace mk
