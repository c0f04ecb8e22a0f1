#include "csrc/runtime/cpu/stream_queue.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "mlx/backend/cpu/encoder.h"

namespace mk {

namespace {

namespace mx = mlx::core;
using namespace std::chrono_literals;

std::atomic<bool> exiting = false;
std::atomic<int> running = 0, parked = 0;
pid_t owner;

void park() {
  parked++;
  for (;;) pause();
}

// MLX destroys its allocator at exit while its stream threads work on, and kernels take scratch
// from it. So the running kernels finish here, and the queued ones never start.
void stop_streams() {
  // A forked child has none of the threads.
  if (getpid() != owner) return;
  exiting = true;
  int streams = 0;
  for (mx::Stream stream : mx::get_streams()) {
    if (stream.device != mx::Device::cpu) continue;
    mx::scheduler::enqueue(stream, park);
    streams++;
  }
  // A stream in one of MLX's own tasks may be waiting for good, as on a rank that has died.
  auto deadline = std::chrono::steady_clock::now() + 200ms;
  while (running > 0 || (parked < streams && std::chrono::steady_clock::now() < deadline)) {
    std::this_thread::sleep_for(100us);
  }
}

struct Running {
  Running() {
    running++;
    if (!exiting) return;
    running--;
    park();
  }
  ~Running() { running--; }
};

}  // namespace

void queue_on_cpu(mx::Stream stream, std::function<void()> kernel) {
  [[maybe_unused]] static int registered = (owner = getpid(), std::atexit(stop_streams));
  mx::cpu::get_command_encoder(stream).dispatch([kernel = std::move(kernel)] {
    Running guard;
    kernel();
  });
}

}  // namespace mk
