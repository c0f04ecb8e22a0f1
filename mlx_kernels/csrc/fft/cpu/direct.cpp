#include "csrc/fft/cpu/direct.h"

#include "csrc/fft/cpu/direct_kernel.h"
#include "csrc/runtime/cpu/parallel_for.h"

namespace mk::fft {

void run_direct(const DirectConvolution& c, const void* const* inputs, void* result) {
  int outputs = c.out.samples.count;
  // Very short rows would leave a vector along them mostly empty.
  bool across = c.rows[0].extent >= 8 && (c.reads_across() || outputs < 16);
  CpuDirect job = {c.header(),
                   {inputs[1 - c.filter_input], c.signal.element, c.signal.conjugates},
                   {inputs[c.filter_input], c.filter.element, c.filter.conjugates},
                   static_cast<float*>(result),
                   c.rows.data(),
                   int(c.rows.size()),
                   across};
  int64_t width = across ? direct_tile_rows : 1,
          span = across ? direct_span_across : direct_span_along;
  int64_t tiles = size_of(c.rows) / c.rows[0].extent * ceil_div(c.rows[0].extent, width) *
                  ceil_div(outputs, span);
  int64_t work = std::min(width, c.rows[0].extent) * std::min<int64_t>(span, outputs + 32);
  parallel_for(tiles, work * (1 + c.filter.samples.count / 8), [&](int64_t begin, int64_t end) {
    selected_direct_kernel()(job, begin, end,
                             static_cast<float*>(thread_scratch(direct_scratch_bytes)));
  });
}

}  // namespace mk::fft
