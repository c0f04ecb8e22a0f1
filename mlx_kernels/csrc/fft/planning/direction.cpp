#include "csrc/fft/planning/direction.h"

#include "csrc/runtime/cache.h"

namespace mk::fft {

void Direction::describe(std::string& key) const {
  append(key, n, real, inverse, scale, edge, conjugated, cosine, folds);
}

Job Direction::job(End in, End out) const {
  if (folds) {
    in.layout = out.layout = folded_real;
    in.cosine = out.cosine = out.conjugates = true;
    Job job = {Purpose::transform, complex_to_complex, n / 2, in, out};
    job.scale = scale;
    return job;
  }
  Job job = {Purpose::transform,
             !real     ? complex_to_complex
             : inverse ? to_real
                       : from_real,
             n, in, out};
  if (real) (inverse ? job.in : job.out).layout = hermitian;
  job.in.conjugates = inverse;
  job.out.conjugates = inverse && !real;
  (inverse ? job.in : job.out).conjugates ^= conjugated;
  job.in.cosine = job.out.cosine = cosine, job.first = cosine;
  // A transform to real samples counts every bin twice but the two real ones.
  job.scale = job.kind == to_real ? scale / 2 : scale;
  job.edge = job.kind == to_real ? edge * 2 : edge;
  return job;
}

void add_leading_axes(Job& job, const View& in, int skipped_in, const mx::Strides& out,
                      int skipped_out) {
  for (int d = int(in.shape.size()) - skipped_in - 1, back = 1; d >= 0; d--, back++)
    add_batch(job, {in.shape[d], in.strides[d], out.end()[-skipped_out - back]});
  finish_batch(job);
}

}  // namespace mk::fft
