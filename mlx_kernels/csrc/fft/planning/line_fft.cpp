#include "csrc/fft/planning/line_fft.h"

#include <algorithm>

#include "csrc/runtime/arithmetic.h"
#include "metal/fft/butterfly.h"

namespace mk::fft {

namespace {

void add_choices(int n, int most, int limit, std::vector<int>& radices,
                 std::vector<std::vector<int>>& choices) {
  if (n == 1) return choices.push_back(radices);
  if (radices.size() == 7) return;
  for (int radix = std::min(n, limit); radix > 1; radix--) {
    if (n % radix != 0 || (radix > most && least_factor(radix) != radix)) continue;
    radices.push_back(radix);
    add_choices(n / radix, most, radix, radices, choices);
    radices.pop_back();
  }
}

}  // namespace

bool is_smooth(int n, int largest) {
  for (int factor = 2; factor <= largest; factor++) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

std::vector<std::vector<int>> radix_choices(int n, int most) {
  if (n == 1) return {{1}};
  std::vector<std::vector<int>> choices;
  std::vector<int> radices;
  int limit = most;
  while (!is_smooth(n, limit)) limit++;
  add_choices(n, most, limit, radices, choices);
  size_t fewest = SIZE_MAX;
  for (const auto& choice : choices) fewest = std::min(fewest, choice.size());
  std::erase_if(choices, [&](const auto& choice) { return choice.size() > fewest + 1; });
  return choices;
}

double butterfly_cost(int radix) {
  if (radix <= 2) return 2 * (radix - 1);
  if (least_factor(radix) == radix) return radix + 2.0 - 3.0 / radix;
  int a = first_part(radix), b = radix / a;
  double roots = b % least_factor(a) != 0 ? 0 : (a - 1) * (b - 1) - (radix % 4 == 0);
  return butterfly_cost(a) + butterfly_cost(b) + 4 * roots / radix;
}

std::vector<int> padded_lengths(int least) {
  int64_t most = power_above(least);
  std::vector<int> lengths;
  for (int64_t a = 1; a <= std::min<int64_t>(most, 49); a *= 7) {
    for (int64_t b = a; b <= most; b *= 5) {
      for (int64_t c = b; c <= most; c *= 3) {
        int64_t twos = power_above(ceil_div(least, c));
        // Odd radices cost more, and fill vectors and simdgroups badly.
        if (c * twos < most && c <= 4 * twos * twos && (c < 400 || c < twos))
          lengths.push_back(c * twos);
      }
    }
  }
  std::ranges::sort(lengths);
  lengths.resize(std::min<size_t>(lengths.size(), 16));
  lengths.push_back(most);
  return lengths;
}

std::vector<LineFft> line_fft_choices(int length, Kind kind, const Situation& situation,
                                      const Machine& machine) {
  int longest = machine.longest(situation.is_one_of_many);
  std::vector<LineFft> choices;
  for (bool packed : {true, false}) {
    if (packed && (kind == complex_to_complex || length % 2 != 0)) continue;
    LineFft line_fft{kind, stockham, length, packed};
    int points = line_fft.points();
    auto offer = [&](Algorithm algorithm, int size) {
      if (size <= longest) choices.push_back({kind, algorithm, length, packed, size});
    };
    if (situation.allows_halves && points % 2 == 0 && is_smooth(points) && points >= longest &&
        points <= 2 * longest)
      choices.push_back({kind, stockham, length, packed, points / 2, true});
    if (points > longest) continue;
    if (is_smooth(points, machine.largest_radix())) offer(stockham, points);
    if (is_smooth(points)) continue;
    if (is_smooth(points - 1, machine.largest_radix()) && least_factor(points) == points)
      offer(rader, points - 1);
    for (int size : padded_lengths(points + line_fft.outputs() - 1)) offer(bluestein, size);
  }
  return choices;
}

}  // namespace mk::fft
