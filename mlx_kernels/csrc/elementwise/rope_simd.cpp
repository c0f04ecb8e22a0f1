// Rotary position embedding. A position's angles are found once, for all of its heads.
#include "csrc/elementwise/rope_kernel.h"
#include "csrc/runtime/simd/math.h"
#include "csrc/runtime/simd/runs.h"

namespace mk::MK_ISA {

namespace {

using namespace rope;

class Rotator {
 public:
  Rotator(const CpuJob& job, float* scratch)
      : job_(job),
        pitch_(scratch_pitch(job.dims[0].extent)),
        rates_(scratch),
        cosines_(scratch + 2 * pitch_),
        sines_(cosines_ + pitch_),
        row_(sines_ + pitch_),
        turned_(row_ + pitch_) {}

  void run(int64_t task) {
    int64_t at[roles] = {}, index = task;
    for (int d = 2; d < job_.rank; index /= job_.dims[d++].extent) {
      for (int role = 0; role < roles; role++)
        at[role] += index % job_.dims[d].extent * job_.dims[d].strides[role];
    }
    if (!has_rates_ || at[role_freqs] != rates_at_) read_rates(at[role_freqs]);
    float offset;
    read(role_offset, at[role_offset], 0, 1, &offset);
    find_angles((offset + task % job_.dims[2].extent) * job_.header.direction);
    with_float_type<float>(job_.elements[role_x], [&]<typename Stored>(Stored*) {
      const Dim& heads = job_.dims[1];
      auto* from = static_cast<const Stored*>(job_.data[role_x]) + at[role_x];
      auto* to = static_cast<Stored*>(const_cast<void*>(job_.data[role_out])) + at[role_out];
      for (int64_t head = 0; head < heads.extent; head++)
        turn(from + head * heads.strides[role_x], to + head * heads.strides[role_out]);
    });
  }

 private:
  using R = Rate<Vec<float>, VectorMath>;
  static constexpr int width = lanes<float>;

  void read(Role role, int64_t at, int64_t stride, int count, float* to) const {
    with_real_type(job_.elements[role], job_.data[role],
                   [&](auto* data) { read_run(data + at, stride, count, to); });
  }

  void read_rates(int64_t at) {
    has_rates_ = true, rates_at_ = at;
    read(role_freqs, at, job_.dims[0].strides[role_freqs], job_.pairs, rates_);
    if (!job_.has_freqs) return read(role_freqs, at + job_.pairs, 1, job_.pairs, rates_ + pitch_);
    for (int i = 0; i < job_.pairs; i += width) {
      R rate = R::of(load(rates_ + i), job_.header.rate, job_.header.rate_rest);
      store(rates_ + i, rate.high), store(rates_ + pitch_ + i, rate.low);
    }
  }

  // Traditional pairs are neighbours, so each feature gets its own factors.
  void find_angles(float position) {
    for (int i = 0; i < job_.pairs; i += width) {
      Vec<float> cosine, sine;
      R{load(rates_ + i), load(rates_ + pitch_ + i)}.rotation(position, cosine, sine);
      if (job_.traditional) {
        store(cosines_ + 2 * i, interleave<0>(cosine, cosine));
        store(cosines_ + 2 * i + width, interleave<1>(cosine, cosine));
        store(sines_ + 2 * i, interleave<0>(-sine, sine));
        store(sines_ + 2 * i + width, interleave<1>(-sine, sine));
      } else {
        store(cosines_ + i, cosine), store(sines_ + i, sine);
      }
    }
  }

  // `from` and `to` may be one row.
  template <typename Stored>
  MK_INLINE void turn(const Stored* from, Stored* to) const {
    const int pairs = job_.pairs, size = job_.dims[0].extent;
    const int64_t stride = job_.dims[0].strides[role_x];
    if (stride == 1 && pairs % width == 0) {
      turn_pairs(from, to);
      for (int i = 2 * pairs; i < size; i++) to[i] = from[i];
      return;
    }
    read_run(from, stride, size, row_);
    turn_pairs(row_, turned_);
    memcpy(turned_ + 2 * pairs, row_ + 2 * pairs, (size - 2 * pairs) * sizeof(float));
    convert_run(turned_, size, to);
  }

  template <typename Stored>
  MK_INLINE void turn_pairs(const Stored* from, Stored* to) const {
    const int pairs = job_.pairs;
    const float *cosines = cosines_, *sines = sines_;
    for (int i = 0; job_.traditional && i < 2 * pairs; i += width) {
      Vec<float> x = load(from + i);
      store(to + i, multiply_add(x, load(cosines + i), swap_lanes<1>(x) * load(sines + i)));
    }
    // Backwards, so that a ragged vector's spare lanes are written over.
    for (int i = (pairs - 1) & -width; !job_.traditional && i >= 0; i -= width) {
      Vec<float> a = load(from + i), b = load(from + pairs + i), sine = load(sines + i);
      store(to + i, multiply_add(a, load(cosines + i), -b * sine));
      store(to + pairs + i, multiply_add(b, load(cosines + i), a * sine));
    }
  }

  const CpuJob& job_;
  int64_t pitch_, rates_at_ = 0;
  bool has_rates_ = false;
  float *rates_, *cosines_, *sines_, *row_, *turned_;
};

void rotate_positions(const CpuJob& job, int64_t begin, int64_t end, float* scratch) {
  Rotator rotator(job, scratch);
  for (int64_t task = begin; task < end; task++) rotator.run(task);
}

}  // namespace

extern const rope::CpuKernel rope_kernel = rotate_positions;

}  // namespace mk::MK_ISA
