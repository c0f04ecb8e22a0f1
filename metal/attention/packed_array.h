// Where one place in a head lies in the quantized keys (Number 0) or values (1).
#pragma once

#include "metal/attention/schedule.h"
#include "metal/quantized/run.h"

namespace mk {
namespace attention {

template <typename C, int Number>
struct PackedArray {
  using Format = typename Either<Number == 0, typename C::KeyFormat, typename C::ValueFormat>::Type;
  MK_CONST int size = Number == 0 ? C::key_size : C::value_size;
  MK_CONST Role words = Number == 0 ? role_k : role_v;
  MK_CONST Role scales = Number == 0 ? role_k_scales : role_v_scales;
  MK_CONST Role biases = Number == 0 ? role_k_biases : role_v_biases;

  quantized::Source<Format> first;  // of key 0

  MK_INLINE void start(const thread Schedule<C>& schedule, uint value) thread {
    const thread Arrays<C>& arrays = schedule.arrays;
    uint head = schedule.key_head, group = value / Format::group;
    first = {as_base((Number == 0 ? arrays.k : arrays.v) +
                     arrays.at(words, head, 0, value * Format::bits / 32)),
             arrays.header().strides[words].column,
             as_base((Number == 0 ? arrays.k_scales : arrays.v_scales) +
                     arrays.at(scales, head, 0, group)),
             as_base((Number == 0 ? arrays.k_biases : arrays.v_biases) +
                     arrays.at(biases, head, 0, group))};
  }

  MK_INLINE quantized::Source<Format> of_key(const thread Schedule<C>& schedule,
                                             uint key) const thread {
    const thread Arrays<C>& arrays = schedule.arrays;
    return {arrays.row_of(first.words, words, key), first.word_stride,
            arrays.row_of(first.scale, scales, key), arrays.row_of(first.bias, biases, key)};
  }
};

}  // namespace attention
}  // namespace mk
