#include "csrc/attention/arguments.h"

#include "csrc/runtime/graph/op.h"

namespace mk::attention {

namespace {

constexpr int longest = 1 << 28;

}  // namespace

std::vector<mx::Shape> checked_shapes(const Settings& settings,
                                      const std::vector<mx::array>& inputs) {
  auto shape_of = [&](Role role) {
    const mx::Shape& shape = inputs[settings.inputs[role]].shape();
    return mx::Shape(shape.begin() + settings.leading, shape.end());
  };
  const char* op = settings.op();
  mx::Shape q = shape_of(role_q), k = shape_of(role_k), v = shape_of(role_v);
  if (q.size() != 4 || k.size() != 4 || v.size() != 4) {
    refuse(op, "q, k and v must each have the axes (batch, heads, length, size), got shapes ", q,
           ", ", k, " and ", v, ".");
  }
  // From here on, k and v have the shapes that they would unpack to.
  auto unpack = [&](const char* name, mx::Shape& shape, quantized::Format format, Role scales) {
    mx::Shape groups = shape_of(scales), words = shape;
    int64_t size = groups.empty() ? 0 : int64_t(groups.back()) * format.group;
    shape.back() = size / format.group;
    if (groups != shape || shape_of(Role(scales + 1)) != shape ||
        size * format.bits != words.back() * 32ll) {
      refuse(op, name, " has words of shape ", words, ", scales of shape ", groups,
             " and biases of shape ", shape_of(Role(scales + 1)),
             ", which do not fit bits=", format.bits, " and group_size=", format.group,
             ". Pass those that it was quantized with: a head of size D has D * bits / 32 words "
             "and D / group_size scales.");
    }
    shape.back() = std::min<int64_t>(size, longest);
  };
  if (settings.is_packed()) {
    unpack("k", k, settings.key_format, role_k_scales);
    unpack("v", v, settings.value_format, role_v_scales);
  }
  auto expect = [&](const char* name, const mx::Shape& given, const mx::Shape& expected) {
    if (given != expected)
      refuse(op, name, " has shape ", given, ", but must have shape ", expected, " for q of shape ",
             q, ".");
  };
  expect("k", k, {q[0], k[1], k[2], q[3]});
  expect("v", v, {q[0], k[1], k[2], v[3]});
  if (k[1] == 0 || q[1] % k[1] != 0) {
    refuse(op, "The ", q[1], " heads of q must be a multiple of the ", k[1], " heads of k and v.");
  }
  for (int size : {q[3], v[3]}) {
    if (size == 0 || size % 8 != 0 || size > largest_head) {
      refuse(op, "A head's size must be a multiple of 8 up to ", largest_head, ", got ", size,
             ". Pad it with zeros.");
    }
  }
  if (int64_t(q[1]) / k[1] * q[2] >= longest || k[2] >= longest || int64_t(q[0]) * q[1] >= longest)
    refuse(
        op,
        "Keys, the queries that share them, and all heads of the batch must each be under 2^28.");

  auto expect_broadcast = [&](Role role, const char* name, const mx::Shape& expected) {
    if (!settings.has(role)) return;
    mx::Shape given = shape_of(role);
    auto fits = [](int own, int full) { return own == 1 || own == full; };
    if (given.size() > expected.size() ||
        !std::equal(given.rbegin(), given.rend(), expected.rbegin(), fits))
      refuse(op, name, " has shape ", given, ", but must broadcast to ", expected, ".");
  };
  expect_broadcast(role_mask, "mask", {q[0], q[1], q[2], k[2]});
  expect_broadcast(
      role_block_mask, "block_mask",
      {q[0], q[1], int(ceil_div(q[2], settings.block)), int(ceil_div(k[2], settings.block))});
  for (Role role : {role_query_segments, role_key_segments}) {
    if (!settings.has(role)) continue;
    mx::Shape given = shape_of(role);
    int batch = given.size() == 2 && given[0] == 1 ? 1 : q[0];
    expect(role == role_key_segments ? "segment_ids for the keys" : "segment_ids for the queries",
           given, {batch, role == role_key_segments ? k[2] : q[2]});
  }
  if (settings.has(role_indices)) {
    mx::Shape given = shape_of(role_indices);
    if (given.size() != 3 || (given[0] != 1 && given[0] != q[0]) || given[1] != q[2] ||
        given[2] >= longest) {
      refuse(op, "indices has shape ", given, ", but must have shape (", q[0], ",", q[2],
             ",K), where K is under 2^28.");
    }
  }
  if (settings.has(role_sinks)) expect("sinks", shape_of(role_sinks), {q[1]});

  std::vector<mx::Shape> shapes;
  for (size_t i = 0; i < (settings.leading ? inputs.size() : 1); i++)
    shapes.push_back(inputs[i].shape());
  mx::Shape batch = batch_of(settings, shapes);
  auto with_batch = [&](std::initializer_list<int> rest) {
    mx::Shape shape = batch;
    shape.insert(shape.end(), rest.begin(), rest.end());
    return shape;
  };
  if (settings.is_backward()) {
    expect_broadcast(role_cotangent, "The cotangent", {q[0], q[1], q[2], v[3]});
    for (Role role : {role_lse, role_delta})
      expect_broadcast(role, "The cotangent", {q[0], q[1], q[2]});
    return {with_batch({q[1], q[2], q[3]}), with_batch({k[1], k[2], k[3]}),
            with_batch({k[1], k[2], v[3]})};
  }
  if (!settings.with_lse) return {with_batch({q[1], q[2], v[3]})};
  return {with_batch({q[1], q[2], v[3]}), with_batch({q[1], q[2]})};
}

}  // namespace mk::attention
