// Times single products, and prints "name milliseconds" for each. bench/compare products sets those
// beside the processor's limits.
//
// Usage: products CASE...   A case is TYPE:MxNxK:LAYOUT, such as bf16:8x4096x4096:nt. A "t" marks
// an operand that lies transposed, as a layer's weight does.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <iostream>
#include <map>
#include <regex>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/report.h"
#include "lull/lull.h"

namespace {

using namespace lull;

// With few rows, it takes one weight after another, until no cache can hold them.
constexpr int64_t kFewRows = 8, kUncachedBytes = int64_t{1} << 29;
constexpr double kMilliseconds = 300;

Tensor Matrix(int64_t rows, int64_t columns, bool transposed, DType dtype) {
  const Tensor stored =
      (random::normal(transposed ? Shape{columns, rows} : Shape{rows, columns}) * 30)
          .to(i32)
          .to(dtype);
  eval(stored);
  return stored;
}

double Time(const std::string& name) {
  const std::map<std::string, DType> types = {
      {"f32", f32}, {"f64", f64}, {"bf16", bf16}, {"f16", f16}, {"i8", i8}};
  std::smatch field;
  if (!std::regex_match(name, field, std::regex(R"((\w+):(\d+)x(\d+)x(\d+):([nt])([nt]))")) ||
      !types.contains(field[1]))
    throw std::invalid_argument("'" + name + "' is not a case");
  const DType dtype = types.at(field[1]);
  const int64_t m = std::stoll(field[2]), n = std::stoll(field[3]), k = std::stoll(field[4]);
  const bool turns_a = field[5] == "t", turns_b = field[6] == "t";
  const Tensor a = Matrix(m, k, turns_a, dtype);
  Tensors weights = {Matrix(k, n, turns_b, dtype)};
  const auto bytes = static_cast<int64_t>(as_span<std::byte>(weights[0]).size());
  while (m <= kFewRows && bytes >= 1 << 20 && std::ssize(weights) * bytes < kUncachedBytes) {
    weights.push_back(-weights.back());
    eval(weights.back());
  }
  std::vector<double> times;
  double total = 0;
  while (total < kMilliseconds || times.size() < 5) {
    const Tensor& b = weights[times.size() % weights.size()];
    times.push_back(bench::milliseconds_of([&] {
      const Step step;
      eval(matmul(turns_a ? transpose(a) : a, turns_b ? transpose(b) : b,
                  dtype == i8 ? i32 : dtype));
    }));
    total += times.back();
  }
  // The limits are the best of several readings, so a slow spell must not count here either.
  std::ranges::sort(times);
  return times[times.size() / 10];
}

}  // namespace

int main(int argc, char** argv) try {
  Config settings = config();
  settings.memoize = false;
  configure(settings);
  for (int i = 1; i < argc; ++i) std::printf("%s %.5f\n", argv[i], Time(argv[i]));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "products: " << error.what() << "\n";
  return 1;
}
