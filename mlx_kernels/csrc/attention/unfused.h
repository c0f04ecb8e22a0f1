// Attention in simpler ops, which store the scores. The derivatives that have no kernel are theirs.
#pragma once

#include "csrc/attention/arguments.h"
#include "mlx/stream.h"

namespace mk::attention {

// The result and its lse, or with a cotangent, the gradients of q, k and v. All are float32.
std::vector<mx::array> unfused(const Arguments& arguments, mx::Stream stream);

// The gradient of the masked scores, from the arguments of a backward pass.
mx::array gradient_of_scores(const Arguments& arguments, mx::Stream stream);

// Where the mask hides nothing, with all axes.
mx::array seen_by_mask(const Arguments& arguments, mx::Stream stream);

// Of (leading axes, batch, heads, rows, columns), those that an input lacks, and the input with
// them.
std::vector<int> absent_axes(const Arguments& arguments, Role role);
mx::array with_all_axes(const Arguments& arguments, Role role, mx::Stream stream);

}  // namespace mk::attention
