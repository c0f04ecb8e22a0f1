// How one pass transforms a line, and what a machine makes of that.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "metal/fft/params.h"

namespace mk::fft {

// Primes up to this are always radices. Larger ones may take Rader's or Bluestein's algorithm.
constexpr int largest_prime = 31;

struct LineFft {
  Kind kind;
  Algorithm algorithm;
  int length;              // of the line
  bool packed;             // see metal/fft/real.h
  int size;                // the product of the radices
  bool in_halves = false;  // see metal/fft/halves.h

  std::vector<int> radices;
  int lanes = 0, lines = 0;  // a GPU's threads for each line, and lines for each threadgroup
  double cost = INFINITY;    // of one line

  int points() const { return packed ? length / 2 : length; }
  bool halved() const { return kind != complex_to_complex && !packed; }
  int outputs() const { return halved() ? length / 2 + 1 : points(); }
  // Whether butterflies whose outputs would be mirror images are left out.
  bool pruned() const { return halved() && algorithm == stockham; }
};

// Whether a line's neighbours in memory belong to other lines, and how many do.
struct Situation {
  bool in_across, out_across;
  int neighbours;
  bool has_bank;
  bool ragged = false;  // whether what is written across starts off the 32 bytes that memory moves
  // With enough lines to keep the cores busy, each can be longer. It may also be taken in halves.
  bool is_one_of_many = false, allows_halves = false;

  auto operator<=>(const Situation&) const = default;
};

class Machine {
 public:
  virtual ~Machine() = default;
  // Appends all that the answers below depend on.
  virtual void describe(std::string& key) const = 0;
  // Sets the radices and the cost, which stays infinite if the line FFT does not fit.
  virtual void schedule(LineFft& line_fft, const Situation& situation) const = 0;
  // What `count` lines cost as, if they are all that can be worked on side by side.
  virtual int64_t charged(int64_t count) const = 0;
  // The further cost of each point that goes through scratch of this size.
  virtual double scratch_cost(int64_t points) const = 0;
  virtual int64_t many_lines() const = 0;
  virtual int longest(bool is_one_of_many = false) const = 0;
  virtual bool takes_halves() const { return false; }
  virtual int largest_radix() const { return largest_prime; }
  // How many transforms go through scratch side by side, if this many are neighbours in memory.
  virtual int bundle(int64_t neighbours) const = 0;
};

bool is_smooth(int n, int largest = largest_prime);
// The ways to write n with nearly the fewest radices: each falling, and a prime or at most `most`.
std::vector<std::vector<int>> radix_choices(int n, int most);
// Arithmetic instructions for each point of a butterfly.
double butterfly_cost(int radix);

// The ways to transform a line, not yet scheduled.
std::vector<LineFft> line_fft_choices(int length, Kind kind, const Situation& situation,
                                      const Machine& machine);
// Some smooth lengths from `least` on, up to the next power of two.
std::vector<int> padded_lengths(int least);

}  // namespace mk::fft
