// Runs a compiled Metal kernel with one fiber for each GPU thread.
//
// A simdgroup runs until all its lanes wait at a barrier, and only then does the next one start.
// A missing barrier therefore reads stale or NaN threadgroup memory.
#undef _FORTIFY_SOURCE  // its longjmp refuses to change stacks

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <map>
#include <numeric>
#include <random>
#include <vector>

namespace {

using Kernel = void (*)(void* const* buffers, unsigned group, unsigned index);

constexpr unsigned lanes = 32, max_threads = 1024;
constexpr size_t stack_bytes = 256 << 10;
constexpr int fences_threadgroup = 2;

enum class Wait { shuffle, ballot, matrix, barrier, end };

struct Fiber {
  jmp_buf context;
  Wait wait;
  uint64_t site;
  void* outermost_frame;
  uint64_t value;
  unsigned source_lane;
};

struct Variable {
  char *pages, *data;
  size_t mapped, bytes;
};

Fiber fibers[max_threads];
unsigned current, current_group;
Kernel kernel;
void* const* buffers;
std::map<int, Variable> variables;
jmp_buf scheduler;
sigjmp_buf escape;
const char* failure;

[[noreturn]] void fail(const char* why) {
  failure = why;
  siglongjmp(escape, 1);
}

void on_signal(int signal) {
  fail(signal == SIGSEGV || signal == SIGBUS
           ? "access outside a buffer, or write to a read-only one"
           : "undefined behaviour: a misaligned access, an index out of range or an overflow");
}

// A hash of the calls that led here, which tells one barrier or shuffle of a kernel from another.
uint64_t call_stack() {
  uint64_t hash = 0;
  auto* frame = static_cast<void**>(__builtin_frame_address(0));
  for (; frame != fibers[current].outermost_frame; frame = static_cast<void**>(frame[0]))
    hash = hash * 0x9e3779b97f4a7c15 + uintptr_t(frame[1]);
  return hash;
}

void wait_for(Wait what, uint64_t site) {
  fibers[current].wait = what;
  fibers[current].site = site;
  if (!_setjmp(fibers[current].context)) _longjmp(scheduler, 1);
}

void fiber_main() {
  fibers[current].outermost_frame = __builtin_frame_address(0);
  for (;;) {
    wait_for(Wait::end, 0);
    kernel(buffers, current_group, current);
  }
}

void start_fiber(unsigned index) {
  static char* stacks =
      static_cast<char*>(mmap(nullptr, stack_bytes * max_threads, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ucontext_t context;
  getcontext(&context);
  // Stacks that differ by a power of two would all share the same cache sets.
  context.uc_stack = {stacks + stack_bytes * index, 0, stack_bytes - index % 64 * 320};
  makecontext(&context, fiber_main, 0);
  current = index;
  if (!_setjmp(scheduler)) setcontext(&context);
}

void resume(unsigned index) {
  current = index;
  if (!_setjmp(scheduler)) _longjmp(fibers[index].context, 1);
}

void shuffle(Fiber* group) {
  uint64_t values[lanes];
  for (unsigned lane = 0; lane < lanes; lane++) values[lane] = group[lane].value;
  for (unsigned lane = 0; lane < lanes; lane++) {
    if (group[lane].source_lane >= lanes) fail("a shuffle names a lane that does not exist");
    group[lane].value = values[group[lane].source_lane];
  }
}

void ballot(Fiber* group) {
  uint64_t votes = 0;
  for (unsigned lane = 0; lane < lanes; lane++) votes |= group[lane].value << lane;
  for (unsigned lane = 0; lane < lanes; lane++) group[lane].value = votes;
}

// Each lane points to two neighbouring elements of a, of b and of c.
void multiply_accumulate(Fiber* group) {
  auto element = [&](int matrix, int row, int column) -> float& {
    int lane = (row & 4) * 4 + (row & 3) * 2 + (column & 4) * 2 + (column >> 1 & 1);
    return reinterpret_cast<float*>(group[lane].value)[2 * matrix + column % 2];
  };
  float a[8][8], b[8][8];
  for (int i = 0; i < 64; i++)
    a[i / 8][i % 8] = element(0, i / 8, i % 8), b[i / 8][i % 8] = element(1, i / 8, i % 8);
  for (int i = 0; i < 64; i++) {
    float sum = element(2, i / 8, i % 8);
    for (int k = 0; k < 8; k++) sum += a[i / 8][k] * b[k][i % 8];
    element(2, i / 8, i % 8) = sum;
  }
}

bool together(const Fiber* first, unsigned count) {
  return std::all_of(first, first + count, [&](const Fiber& fiber) {
    return fiber.wait == first->wait && fiber.site == first->site;
  });
}

void run_simdgroup(unsigned first, const std::vector<unsigned>& order) {
  for (Fiber* group = fibers + first;;) {
    for (unsigned lane : order) resume(first + lane);
    bool in_simd = std::any_of(group, group + lanes,
                               [](const Fiber& fiber) { return fiber.wait < Wait::barrier; });
    if (!in_simd) return;
    if (!together(group, lanes)) fail("a SIMD operation that not all lanes reach");
    (group->wait == Wait::shuffle  ? shuffle
     : group->wait == Wait::ballot ? ballot
                                   : multiply_accumulate)(group);
  }
}

void run_groups(unsigned groups, unsigned threads, unsigned seed) {
  // Static, since a failure jumps past their destructors.
  static std::vector<unsigned> group_order, simdgroup_order, lane_order;
  std::mt19937 random(seed);
  auto shuffled = [&](std::vector<unsigned>& order,
                      unsigned count) -> const std::vector<unsigned>& {
    order.resize(count);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
    return order;
  };
  for (unsigned index = 0; index < threads; index++) start_fiber(index);
  for (unsigned group : shuffled(group_order, groups)) {
    current_group = group;
    for (auto& [id, variable] : variables) memset(variable.data, 0xff, variable.bytes);
    do {
      for (unsigned simdgroup : shuffled(simdgroup_order, threads / lanes)) {
        run_simdgroup(simdgroup * lanes, shuffled(lane_order, lanes));
      }
      if (!together(fibers, threads)) fail("a barrier that not all threads reach");
    } while (fibers[0].wait == Wait::barrier);
  }
}

}  // namespace

extern "C" {

// Ends at a guard page. Overruns at the front meet NaN, and then another.
uintptr_t msl_threadgroup_variable(int id, size_t bytes) {
  Variable& variable = variables[id];
  if (!variable.pages) {
    size_t page = getpagesize(), open = (bytes + page - 1) / page * page, guard = 64 * page;
    char* pages = static_cast<char*>(
        mmap(nullptr, open + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(pages + guard, open, PROT_READ | PROT_WRITE);
    memset(pages + guard, 0xff, open);
    variable = {pages, pages + guard + (open - bytes) / 16 * 16, open + 2 * guard, bytes};
  }
  return uintptr_t(variable.data);
}

void msl_barrier(int flags) {
  if (!(flags & fences_threadgroup)) fail("a barrier that does not fence threadgroup memory");
  wait_for(Wait::barrier, call_stack());
}

uint64_t msl_shuffle(uint64_t bits, unsigned source_lane) {
  fibers[current].value = bits;
  fibers[current].source_lane = source_lane;
  wait_for(Wait::shuffle, call_stack());
  return fibers[current].value;
}

unsigned msl_ballot(bool vote) {
  fibers[current].value = vote;
  wait_for(Wait::ballot, call_stack());
  return fibers[current].value;
}

void msl_multiply_accumulate(uintptr_t operands) {
  fibers[current].value = operands;
  wait_for(Wait::matrix, call_stack());
}

unsigned msl_lane() {
  return current % lanes;
}

// Clang calls this to round to bfloat, and takes the result from a float's low bits.
float __truncsfbf2(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof(bits));
  bits = std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  memcpy(&value, &bits, sizeof(bits));
  return value;
}

// Returns what went wrong, or null.
const char* msl_launch(Kernel entry, void* const* slots, unsigned groups, unsigned threads,
                       unsigned seed) {
  kernel = entry;
  buffers = slots;
  failure = nullptr;
  constexpr int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
  struct sigaction handler = {}, previous[std::size(signals)];
  handler.sa_handler = on_signal;
  for (size_t i = 0; i < std::size(signals); i++) sigaction(signals[i], &handler, &previous[i]);
  if (!sigsetjmp(escape, 1)) run_groups(groups, threads, seed);
  for (size_t i = 0; i < std::size(signals); i++) sigaction(signals[i], &previous[i], nullptr);
  for (auto& [id, variable] : variables) munmap(variable.pages, variable.mapped);
  variables.clear();
  return failure;
}

}  // extern "C"
