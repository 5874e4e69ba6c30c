// Times lull's side of the table of ops, with the memo off.
//
//   ops [--list | --profile] [--evidence] [--once] [WORD...]
//
// Prints the name and microseconds of each case whose name holds a word, or whose group is one.
// --evidence adds a summary of the results, and --once skips the timing. --list prints the cases
// for bench/peers/ops/ instead, and --profile the time of each kernel. Tabs part the fields.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <exception>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "bench/ops/cases.h"
#include "lull/creation.h"
#include "lull/elementwise.h"
#include "lull/inspect.h"
#include "lull/runtime.h"

namespace bench::ops {
namespace {

using Body = std::function<Results()>;

// bench/peers/ops/ has the same numbers, and times and summarizes in the same way.
constexpr int kRounds = 5, kSlowRounds = 2, kSamples = 64;
constexpr double kRoundMicroseconds = 3000;

double MeanMicroseconds(const Body& body, int runs) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < runs; ++i) body();
  const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
  return took.count() / runs;
}

double BestMicroseconds(const Body& body) {
  double best = MeanMicroseconds(body, 1);
  for (int round = 0; round < (best > kRoundMicroseconds ? kSlowRounds : kRounds); ++round) {
    const int runs = std::max(1, static_cast<int>(kRoundMicroseconds / best));
    best = std::min(best, MeanMicroseconds(body, runs));
  }
  return best;
}

// The type, the shape, the mean magnitude, and elements from all over the tensor.
void Summarize(const lull::Tensor& y, std::ostream& out) {
  if (y.dtype() == lull::c64 || y.dtype() == lull::c128) {
    for (const lull::Tensor& part : {real(y), imag(y)}) Summarize(part, out);
    return;
  }
  out << '\t' << y.dtype() << ' ';
  for (const int64_t size : y.shape()) out << size << 'x';
  const std::vector<double> values = y.to_vector<double>();
  double total = 0;
  for (const double value : values) total += std::abs(value);
  out << ' ' << total / static_cast<double>(std::max<size_t>(values.size(), 1));
  for (uint64_t i = 0; i < std::min<uint64_t>(kSamples, values.size()); ++i) {
    out << ' ' << values[(i * 2654435761 + values.size() - 1) % values.size()];
  }
}

std::string Evidence(const Results& results) {
  std::ostringstream out;
  out.precision(17);
  for (const lull::Tensor& y : results.tensors) Summarize(y, out);
  if (const auto* number = std::get_if<double>(&results.host)) {
    Summarize(lull::tensor(*number, lull::f64), out);
  } else if (const auto* numbers = std::get_if<std::vector<float>>(&results.host)) {
    Summarize(lull::from_data(*numbers, {numbers->size()}), out);
  }
  return out.str();
}

void List(const Case& one) {
  // NumPy has no gradients, and no bf16.
  const bool in_numpy = !one.backward && one.type != "bf16";
  std::cout << one.name << '\t' << one.group << '\t' << (one.product ? "product " : "")
            << (one.backward ? "backward " : "") << (one.random ? "random " : "") << '\t'
            << one.type << '\t' << one.inputs << '\t' << one.row->torch << '\t'
            << (in_numpy ? one.row->numpy : "") << '\n';
}

void Profile(const Case& one) {
  const Body body = Prepare(one);
  MeanMicroseconds(body, 3);
  std::cout << one.name << '\n' << lull::profile(body) << '\n';
}

void Time(const Case& one, bool with_evidence, bool once) {
  const Body body = Prepare(one);
  // The first run warms up. It is also the one to check, since some rows change their state.
  const std::string evidence = with_evidence ? Evidence(body()) : (body(), "");
  const double microseconds = once ? NAN : BestMicroseconds(body);
  std::cout << one.name << '\t' << microseconds << evidence << '\n' << std::flush;
}

void Main(std::vector<std::string> words) {
  const auto flag = [&](const char* name) { return std::erase(words, name) > 0; };
  const bool list = flag("--list"), profile = flag("--profile");
  const bool with_evidence = flag("--evidence"), once = flag("--once");
  lull::Config config = lull::config();
  config.memoize = false;
  lull::configure(config);

  for (const Case& one : AllCases()) {
    const auto matches = [&](const std::string& word) {
      return one.name.find(word) != one.name.npos || one.group == word;
    };
    if (!words.empty() && std::ranges::none_of(words, matches)) continue;
    try {
      if (list) {
        List(one);
      } else if (profile) {
        Profile(one);
      } else {
        Time(one, with_evidence, once);
      }
    } catch (const std::exception& error) {
      // The comparison counts a missing case as wrong, and the others still run.
      std::cerr << one.name << " failed: " << error.what() << '\n';
    }
  }
}

}  // namespace
}  // namespace bench::ops

int main(int argc, char** argv) { bench::ops::Main({argv + 1, argv + argc}); }
