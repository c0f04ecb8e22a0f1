// The norms of a transformer layer, which are epilogues of a reduction over the last axis.
#pragma once

#include "csrc/reduce/primitive.h"

namespace mk::reduce {

// `kind` is rms_norm, which has no bias, or layer_norm.
mx::array norm(Epilogue kind, const mx::array& x, const std::optional<mx::array>& weight,
               const std::optional<mx::array>& bias, double eps, mx::Stream stream);

// These take the primitive's inputs.
std::vector<mx::array> norm_gradients(const std::vector<mx::array>& inputs,
                                      const mx::array& cotangent, const std::vector<int>& argnums,
                                      const Settings& settings, mx::Stream stream);
// A norm or its gradient, from ops that have derivatives of their own.
mx::array unfused_norm(const std::vector<mx::array>& inputs, const Settings& settings,
                       mx::Stream stream);

}  // namespace mk::reduce
