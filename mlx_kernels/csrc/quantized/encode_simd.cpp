// Rotates and quantizes on the CPU, a block of 1024 values at a time.
#include "csrc/quantized/encode_kernel.h"
#include "csrc/runtime/simd/math.h"
#include "csrc/runtime/simd/runs.h"

namespace mk::MK_ISA {

using namespace quantized;

namespace {

constexpr int width = lanes<float>, block_runs = largest_rotation / encoded_run;
using VectorGrid = Grid<Vec<float>, VectorMath>;

void read_block(const EncodeJob& job, int64_t first, int runs, float* values) {
  float signs[largest_rotation];
  for (int done = 0, some; done < runs; done += some, values += some * encoded_run) {
    int64_t rest = first + done, at = 0, sign_at = 0;
    some = least<int64_t>(runs - done, job.dims[0].extent - rest % job.dims[0].extent);
    for (int d = 0; d < job.rank; rest /= job.dims[d++].extent) {
      at += rest % job.dims[d].extent * job.dims[d].stride;
      sign_at += rest % job.dims[d].extent * job.dims[d].sign_stride;
    }
    int count = some * encoded_run;
    with_float_type<float>(job.element, [&]<typename Stored>(Stored*) {
      const Stored* from = static_cast<const Stored*>(job.w) + at;
      for (int i = 0; i < count; i += 64 / sizeof(Stored))
        __builtin_prefetch(from + 4096 + i, 0, 2);
      read_run(from, job.header.stride, count, values);
    });
    if (!job.signs) continue;
    with_float_type<float>(job.sign_element, [&]<typename Stored>(Stored*) {
      read_run(static_cast<const Stored*>(job.signs) + sign_at, job.header.sign_stride, count,
               signs);
    });
    for (int i = 0; i < count; i += width) store(values + i, load(values + i) * load(signs + i));
  }
}

template <int Gap = 1>
MK_INLINE Vec<float> rotate_lanes(Vec<float> values, int order) {
  if constexpr (Gap < width) {
    Vec<float> signs = lane_numbers<Vec<int32_t>>() & Gap ? splat(-1.0f) : splat(1.0f);
    if (Gap < order)
      return rotate_lanes<2 * Gap>(multiply_add(values, signs, swap_lanes<Gap>(values)), order);
  }
  return values;
}

void rotate_block(float* values, int count, int order, float factor) {
  for (int i = 0; i < count; i += width)
    store(values + i, rotate_lanes(load(values + i) * factor, order));
  for (int gap = width; gap < order; gap *= 2) {
    for (int i = 0; i < count; i = (i + gap + width) & ~gap) {
      Vec<float> first = load(values + i), second = load(values + i + gap);
      store(values + i, first + second);
      store(values + i + gap, first - second);
    }
  }
}

// A lane for each of Count groups, and the next lanes repeat those.
template <int Count, typename Pick>
MK_INLINE Vec<float> extremes(const float* values, int group, Pick pick) {
  if constexpr (Count == 1) {
    Vec<float> extreme = load(values);
    for (int i = width; i < group; i += width) extreme = pick(extreme, load(values + i));
    return extreme;
  } else {
    Vec<float> first = extremes<Count / 2>(values, group, pick);
    Vec<float> second = extremes<Count / 2>(values + Count / 2 * group, group, pick);
    return pick(alternate<0>(first, second), alternate<1>(first, second));
  }
}

// The codes of Count vectors of values, with Count neighbours in each lane.
template <int Count, typename Code>
MK_INLINE Vec<uint32_t> joined_codes(int first, int bits, Code code) {
  if constexpr (Count == 1) {
    return code(first);
  } else {
    Vec<uint32_t> a = joined_codes<Count / 2>(first, bits, code),
                  b = joined_codes<Count / 2>(first + Count / 2 * width, bits, code);
    return alternate<0>(a, b) | alternate<1>(a, b) << Count / 2 * bits;
  }
}

// Each entry has eight codes in its first `bits` bytes.
void pack_codes(const uint64_t* eights, int count, int bits, char* to) {
  char packed[largest_rotation + 8];
  for (int i = 0; i < count; i++) memcpy(packed + i * bits, eights + i, 8);
  memcpy(to, packed, count * bits);
}

void encode_blocks(const EncodeJob& job, int64_t begin, int64_t end) {
  const int bits = job.format.bits, group = job.format.group, top = (1 << bits) - 1;
  alignas(64) float values[2 * largest_rotation] = {}, scales[block_runs], biases[block_runs];
  alignas(64) uint64_t codes[largest_rotation / 8];
  for (int64_t first = begin * block_runs; first < end * block_runs; first += block_runs) {
    int count = least<int64_t>(block_runs, job.header.runs - first) * encoded_run;
    read_block(job, first, count / encoded_run, values);
    if (job.rotation > 1) rotate_block(values, count, job.rotation, job.header.factor);
    for (int g = 0; g < count / group; g += width) {
      const float* from = values + g * group;
      VectorGrid grid = VectorGrid::over(
          extremes<width>(from, group, [](auto a, auto b) { return VectorMath::smaller(a, b); }),
          extremes<width>(from, group, [](auto a, auto b) { return VectorMath::larger(a, b); }),
          top);
      store(scales + g, grid.scale);
      store(biases + g, grid.bias);
    }
    auto code = [&, shift = __builtin_ctz(group)](int i) __attribute__((always_inline)) {
      return VectorGrid::code((load(values + i) - biases[i >> shift]) / scales[i >> shift], top);
    };
    for (int i = 0; i < count; i += 4 * width) {
      auto fours = Vec<uint64_t>(joined_codes<4>(i, bits, code));
      Vec<uint64_t> eights = (fours & 0xffffffff) | fours >> 32 << 4 * bits;
      memcpy(codes + i / 8, &eights, sizeof(eights));
    }
    pack_codes(codes, count / 8, bits, static_cast<char*>(job.outputs[0]) + 4 * bits * first);
    with_float_type<float>(job.element, [&]<typename Stored>(Stored*) {
      int64_t at = first * encoded_run / group;
      convert_run(scales, count / group, static_cast<Stored*>(job.outputs[1]) + at);
      convert_run(biases, count / group, static_cast<Stored*>(job.outputs[2]) + at);
    });
  }
}

}  // namespace

extern const EncodeKernel encode_kernel = encode_blocks;

}  // namespace mk::MK_ISA
