#include "csrc/runtime/cpu/thread_pool.h"

#include <thread>

#ifdef __APPLE__

#include <dispatch/dispatch.h>

namespace mk {

int default_thread_count() {
  return std::thread::hardware_concurrency();
}

void run_in_pool(int workers, const std::function<void()>& work) {
  using Work = std::function<void()>;
  dispatch_apply_f(workers + 1, DISPATCH_APPLY_AUTO, const_cast<Work*>(&work),
                   [](void* context, size_t) { (*static_cast<Work*>(context))(); });
}

// The system owns the threads.
void end_pool_threads() {}

}  // namespace mk

#else

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <exception>

#include "csrc/runtime/cpu/parallel_for.h"

namespace mk {

namespace {

// A worker stays awake this long after its work. Waking its core again would cost the next kernel,
// or the thread that waits for this one, 20 microseconds.
constexpr std::chrono::microseconds linger{100};

// Not OpenMP, which waits for its whole team. While Python builds the next graph on one of the
// cores, that costs a time slice for each small kernel.
class ThreadPool {
 public:
  void run(int workers, const std::function<void()>& work) {
    if (taken_.exchange(true)) return work();
    start(workers);
    wanted_ = workers;
    work_ = &work;
    round_++;
    round_.notify_all();
    work();
    work_ = nullptr;
    while (inside_ > 0) std::this_thread::yield();
    taken_ = false;
  }

  void dismiss() {
    generation_++;
    round_++;
    round_.notify_all();
  }

 private:
  // If the system has no room for a thread, the others do its share, and the next call tries again.
  void start(int workers) {
    if (unsigned now = generation_; now != started_generation_)
      started_generation_ = now, started_ = 0;
    try {
      for (; started_ < workers; started_++) {
        starting_ = true;
        std::thread(&ThreadPool::serve, this, started_, started_generation_).detach();
        starting_.wait(true);
      }
    } catch (const std::exception&) {
    }
  }

  void serve(int index, unsigned generation) {
    // The C library aborts if it cannot allocate a thread's own variables, so that happens now,
    // before further stacks use the memory up.
    thread_scratch(0);
    [[maybe_unused]] volatile int touched = std::uncaught_exceptions();
    starting_ = false;
    starting_.notify_one();
    for (;;) {
      unsigned round = round_;
      if (generation != generation_) return;
      if (index < wanted_) {
        inside_++;
        if (const auto* work = work_.load()) (*work)();
        inside_--;
      }
      auto deadline = std::chrono::steady_clock::now() + linger;
      while (round_ == round && std::chrono::steady_clock::now() < deadline)
        std::this_thread::yield();
      round_.wait(round);
    }
  }

  std::atomic<bool> taken_ = false, starting_ = false;
  std::atomic<const std::function<void()>*> work_ = nullptr;
  std::atomic<int> wanted_ = 0, inside_ = 0;
  std::atomic<unsigned> round_ = 0, generation_ = 0;
  unsigned started_generation_ = 0;
  int started_ = 0;
};

// Never destroyed, since its threads may outlive the process's exit handlers.
ThreadPool& pool() {
  static auto* one = new ThreadPool;
  return *one;
}

}  // namespace

int default_thread_count() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  if (int count = setting ? std::atoi(setting) : 0; count > 0) return std::min(count, 1024);
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores)
                                                          : std::thread::hardware_concurrency();
}

void run_in_pool(int workers, const std::function<void()>& work) {
  pool().run(workers, work);
}

void end_pool_threads() {
  pool().dismiss();
}

}  // namespace mk

#endif
