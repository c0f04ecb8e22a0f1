// One pass of a Fourier transform: a threadgroup reads some lines, transforms and writes them.
//
// A line is a mixed-radix Stockham FFT. A large prime length is a convolution of two of those, by
// Rader's algorithm (1968) or Bluestein's (1970). A transform too long for one pass takes several,
// as in Bailey, "FFTs in external or hierarchical memory" (1990).
//
// Values go straight between memory and the first and last stages, unless they must be reordered
// or would be moved in small pieces. Then they are staged in threadgroup memory.
#pragma once

#include "metal/fft/filterbank.h"
#include "metal/fft/halves.h"
#include "metal/fft/real.h"
#include "metal/fft/stages.h"

namespace mk {
namespace fft {

template <typename C>
struct Pass {
  using First = Stage<C, 0>;
  using Last = Stage<C, C::stages - 1>;

  const device float* table;
  threadgroup float* memory;
  Position position;
  Point values[C::values];
  Point apart;  // Rader's algorithm leaves point 0 out of its convolution

  template <bool Checked>
  MK_INLINE void read(const thread Reader<C>& reader, Seat seat) thread {
    constexpr int rounds = (C::points + C::lanes - 1) / C::lanes;
    MK_UNROLL
    for (int v = 0; v < (C::staged_in ? rounds : First::rounds * First::radix); v++) {
      int i = C::staged_in ? seat.lane + v * C::lanes
                           : First::index(seat, v / First::radix, v % First::radix);
      bool exists = C::staged_in ? i < C::points
                                 : First::has(seat, v / First::radix) &&
                                       (C::size == C::points || i < C::points);
      values[v] = Point{0.0f, 0.0f};
      if (!exists) continue;
      values[v] = read_point<C, Checked>(reader, table, i);
      if (C::algorithm == bluestein) values[v] = values[v] * point_at(table, C::chirp + i);
    }
  }

  MK_INLINE void stage_in(Seat seat) thread {
    MK_UNROLL
    for (int v = 0; v * C::lanes < C::points; v++) {
      int i = seat.lane + v * C::lanes;
      if (i < C::points) put_point(memory, seat.line * C::staged_pitch + i, values[v]);
    }
    barrier();
    seat = seat_of<C, First::across>(position);
    MK_UNROLL
    for (int v = 0; v < First::rounds * First::radix; v++) {
      if (!First::has(seat, v / First::radix)) continue;
      int i = First::index(seat, v / First::radix, v % First::radix);
      values[v] = get_point(memory, seat.line * C::staged_pitch + reordered(i));
    }
    if (C::algorithm == rader) apart = get_point(memory, seat.line * C::staged_pitch);
  }

  MK_INLINE int reordered(int i) const thread {
    return C::algorithm == rader ? int(table[2 * C::order + i]) : i;
  }

  // The second transform has the first one's radices backwards, so no value has to move.
  MK_INLINE void convolve(const device float* filter, constant Params<C::rank>& params) thread {
    using Turn = Stage<C, C::stages / 2>;
    run_stages<C, 0, C::stages / 2 - 1>(values, table, memory, position);
    Seat seat = seat_of<C, Turn::across>(position);
    if (C::algorithm == convolution) {
      Line<C> line = Line<C>::at(params, position, seat);
      filter += 2 * (line.filter + line.template first_position<typename C::In>());
    } else {
      filter = table + 2 * C::filter;
    }
    Point sum = values[0];
    MK_UNROLL
    for (int v = 0; v < Turn::rounds * Turn::radix; v++) {
      if (!Turn::has(seat, v / Turn::radix)) continue;
      values[v] = values[v] * point_at(filter, Turn::index(seat, v / Turn::radix, v % Turn::radix));
      if (C::algorithm != rader) values[v] = conjugate(values[v]);
    }
    if (C::algorithm == rader && seat.lane == 0) {
      values[0] = values[0] + apart;
      apart = apart + sum;
    }
    run_stages<C, C::stages / 2, C::stages - 1>(values, table, memory, position);
  }

  MK_INLINE void write(const thread Writer<C>& writer) thread {
    Seat seat = seat_of<C, Last::across>(position);
    MK_UNROLL
    for (int v = 0; v < Last::rounds * Last::radix; v++) {
      if (!Last::has(seat, v / Last::radix) || v % Last::radix >= Last::outputs) continue;
      int k = Last::index(seat, v / Last::radix, v % Last::radix);
      Point x = values[v];
      if (C::pruned) {
        int bin = int(uint(k) % First::outputs);
        k = bin + int(uint(k) / First::outputs) * First::radix;
        if (2 * k > C::length && !stands_for_mirror(bin, First::radix)) continue;
        if (2 * k > C::length) k = C::length - k, x = conjugate(x);
      }
      k = reordered(k);
      if (C::algorithm != stockham && C::algorithm != convolution && k >= C::outputs) continue;
      if (C::algorithm == bluestein) x = conjugate(x) * point_at(table, C::chirp + k);
      if (C::staged_out) {
        put_point(memory, seat.line * C::staged_pitch + k, x);
      } else {
        write_point(writer, k, x);
      }
    }
    if (C::algorithm == rader && seat.lane == 0)
      put_point(memory, seat.line * C::staged_pitch, apart);
  }
};

// Buffers that a pass has no use for repeat its table.
template <typename C>
MK_INLINE void pass(const device typename C::In::Element* in, const device float* table,
                    const device float* weights, const device float* filter,
                    const device float* window, const device float* bank, const device void* bands,
                    device typename C::Out::Element* out, constant Params<C::rank>& params,
                    threadgroup float* memory, Position position) {
  typename Either<C::in_halves, Halves<C>, Pass<C> >::Type work;
  work.table = table;
  work.memory = memory;
  work.position = position;

  Seat seat = seat_of<C, C::in_across>(position);
  Reader<C> reader;
  reader.data = in, reader.weights = weights, reader.window = window,
  reader.header = &params.header;
  Line<C> line = Line<C>::at(params, position, seat);
  reader.start(line);
  if (reader.is_inside()) {
    work.template read<false>(reader, seat);
  } else {
    work.template read<true>(reader, seat);
  }
  if constexpr (C::staged_in) work.stage_in(seat);

  if constexpr (C::in_halves) {
    work.transform();
  } else if constexpr (C::algorithm == stockham) {
    run_stages<C, 0, C::stages - 1>(work.values, table, memory, position);
  } else {
    work.convolve(filter, params);
  }

  seat = seat_of<C, C::out_across>(position);
  line = Line<C>::at(params, position, seat);
  Writer<C> writer;
  writer.data = out, writer.weights = weights, writer.header = &params.header;
  writer.powers = memory + C::powers + seat.line * C::power_pitch;
  writer.start(line);
  if (C::staged_out) barrier();
  if (C::staged_out || line.exists) work.write(writer);
  if constexpr (C::staged_out) {
    barrier();
    if (line.exists)
      write_points(writer, memory + 2 * seat.line * C::staged_pitch, table, seat.lane);
  }
  if (line.exists) writer.fill_rest(seat.lane);
  if constexpr (C::has_bank) {
    barrier();
    apply_filterbank<C>(memory + C::powers, bank, static_cast<const device int*>(bands), out,
                        params, position);
  }
}

}  // namespace fft
}  // namespace mk
