#include "fft/direction.h"

#include "mlx/ops.h"
#include "runtime/cache.h"
#include "scaled_gap/primitive.h"

namespace mk::fft {

void Direction::describe(std::string& key) const {
  append(key, n, real, inverse, scale, edge);
}

Job Direction::job(End in, End out) const {
  Job job = {Purpose::transform,
             !real     ? complex_to_complex
             : inverse ? to_real
                       : from_real,
             n, in, out};
  if (real) (inverse ? job.in : job.out).layout = hermitian;
  job.in.conjugates = inverse;
  job.out.conjugates = inverse && !real;
  // A transform to real samples counts every bin twice but the two real ones.
  job.scale = job.kind == to_real ? scale / 2 : scale;
  job.edge = job.kind == to_real ? edge * 2 : edge;
  return job;
}

mx::Dtype working_dtype(const mx::array& like) {
  return like.dtype() == mx::complex64 ? mx::complex64 : mx::float32;
}

mx::array rounded_like(const mx::array& gradient, const mx::array& like, mx::Stream stream) {
  // On the CPU, MLX's own cast to half precision takes several times as long as a transform.
  bool is_half = like.dtype() == mx::float16 || like.dtype() == mx::bfloat16;
  return is_half && stream.device == mx::Device::cpu
             ? scale_gap(gradient, std::nullopt, std::nullopt, like.dtype(), stream)
             : mx::astype(gradient, like.dtype(), stream);
}

void add_leading_axes(Job& job, const View& in, int skipped_in, const mx::Strides& out,
                      int skipped_out) {
  for (int d = int(in.shape.size()) - skipped_in - 1, back = 1; d >= 0; d--, back++)
    add_batch(job, {in.shape[d], in.strides[d], out.end()[-skipped_out - back]});
  finish_batch(job);
}

}  // namespace mk::fft
