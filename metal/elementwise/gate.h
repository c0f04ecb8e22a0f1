// The gated activations of transformers, which all have one form: g * sigmoid(a g + b g^3) * h. The
// gate g is at most c. The input is clipped to the range from -c to c, and h is that plus d.
#pragma once

#include "metal/elementwise/params.h"

namespace mk {
namespace elementwise {

// The sigmoid is 0 or 1 long before the gate is this large.
MK_CONST float saturated_gate = 1e6f;

template <typename V, typename Math>
struct Gate {
  V gate, bounded, share, input;
  V gate_moves, input_moves;  // 1, or 0 where they are clipped

  static MK_INLINE Gate of(V gate, V input, Parameters p) {
    V zero = Math::template number<V>(0), one = Math::template number<V>(1);
    V limit = zero + p.c, far = zero + saturated_gate;
    Gate g;
    g.gate = gate > limit ? limit : gate;
    g.gate = g.gate < -far ? -far : g.gate;
    g.bounded = g.gate > far ? far : g.gate;
    V exponent = Math::multiply_add(g.bounded * g.bounded, zero - p.b, zero - p.a) * g.bounded;
    g.share = Math::reciprocal(one + Math::exp(exponent));
    g.input = input > limit ? limit : input;
    g.input = (g.input < -limit ? -limit : g.input) + p.d;
    g.gate_moves = gate > limit ? zero : one;
    g.input_moves = Math::magnitude(input) > limit ? zero : one;
    return g;
  }

  MK_INLINE V value() const MK_THREAD { return gate * share * input; }
  MK_INLINE V slope_by_input() const MK_THREAD { return gate * share * input_moves; }
  MK_INLINE V slope_by_gate(Parameters p) const MK_THREAD {
    V steepness = bounded * bounded * p.b * 3.0f + p.a;
    return (share + bounded * (share - share * share) * steepness) * input * gate_moves;
  }
};

}  // namespace elementwise
}  // namespace mk
