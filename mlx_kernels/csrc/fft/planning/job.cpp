#include "csrc/fft/planning/job.h"

namespace mk::fft {

End end_of(const View& view, int axis) {
  End end = end_of(view.element, view.shape.end()[axis], view.strides.end()[axis]);
  end.misalignment = view.misalignment;
  return end;
}

End end_of(Element element, int count, int64_t stride) {
  return {element, {0, count > 1 ? stride : 1, count}};
}

void add_batch(Job& job, const Dim& dim) {
  extend(job.batch, dim, &Dim::in_stride, &Dim::out_stride, &Dim::filter_stride, &Dim::frame_step);
}

void finish_batch(Job& job) {
  if (job.batch.empty()) job.batch.push_back({1});
  if (job.out.dense) return;
  auto distance = [](const Dim& dim) { return uint64_t(std::abs(dim.in_stride) - 1); };
  auto nearest = std::ranges::min_element(job.batch, {}, distance);
  if (distance(*nearest) < uint64_t(std::abs(job.in.samples.stride) - 1))
    std::rotate(job.batch.begin(), nearest, nearest + 1);
}

}  // namespace mk::fft
