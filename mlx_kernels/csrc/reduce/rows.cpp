#include "csrc/reduce/rows.h"

#include "csrc/elementwise/ops.h"
#include "csrc/runtime/graph/op.h"

namespace mk::reduce {

std::vector<int> reduced_axes(const Settings& settings, int ndim) {
  std::vector<int> axes;
  for (int d = 0; d < ndim; d++) {
    if (settings.reduces(d, ndim)) axes.push_back(d);
  }
  return axes;
}

Rows::Rows(mx::array x, std::optional<mx::array> where, const Settings& settings, mx::Stream stream)
    : x_(std::move(x)),
      where_(std::move(where)),
      settings_(settings),
      stream_(stream),
      working_(x_.dtype() == mx::float64 ? mx::float64 : mx::float32) {}

mx::array Rows::reduced(int op, const mx::array& a, Epilogue epilogue) const {
  auto out = Element(working_dtype(a).val());
  return reduce("grad", a, where_,
                {settings_.axes, 1u << op, epilogue, true, settings_.ddof, out, out, out},
                stream_)[0];
}

mx::array Rows::fused(Epilogue gradient, const mx::array& weights, mx::Dtype dtype) const {
  auto out = Element(dtype.val());
  return reduce("grad", counts_ties(gradient) ? as_constant(x_, stream_) : x_, where_,
                {settings_.axes, 1u << op_logsumexp, gradient, true, settings_.ddof, out, out, out},
                stream_, weights)[0];
}

mx::array Rows::selected(const mx::array& a) const {
  return where_ ? elementwise::keep(a, *where_, inexact_dtype(a), stream_) : a;
}

mx::array Rows::times(const mx::array& a, const mx::array& b) const {
  return elementwise::multiply(a, b, working_dtype(a), stream_);
}

mx::array Rows::keep(const mx::array& a, const mx::array& kept) const {
  return elementwise::keep(a, kept, working_dtype(a), stream_);
}

mx::Dtype Rows::working_dtype(const mx::array& a) const {
  return a.dtype() == mx::complex64 ? a.dtype() : working_;
}

mx::Dtype Rows::inexact_dtype(const mx::array& a) const {
  return mx::issubdtype(a.dtype(), mx::inexact) ? a.dtype() : working_;
}

}  // namespace mk::reduce
