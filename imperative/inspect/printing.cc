// A tensor as NumPy's print shows an array.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "graph/flush/flush.h"
#include "imperative/core/host_data.h"
#include "imperative/core/record.h"
#include "lull/nn.h"

namespace lull {

using namespace internal;

namespace {

constexpr int64_t kSummaryThreshold = 1000;
constexpr int64_t kEdgeItems = 3;
constexpr size_t kLineWidth = 75;
constexpr int kMaxFractionDigits = 8;
constexpr int64_t kGap = -1;

// The places along an axis that are shown.
std::vector<int64_t> Shown(int64_t size, bool summary) {
  std::vector<int64_t> places;
  for (int64_t i = 0; i < size; ++i) {
    const bool skips = summary && i == kEdgeItems && size > 2 * kEdgeItems;
    places.push_back(skips ? kGap : i);
    if (skips) i = size - kEdgeItems - 1;
  }
  return places;
}

void CollectOffsets(const Shape& shape, int axis, int64_t at, bool summary,
                    std::vector<int64_t>& offsets) {
  if (axis == shape.rank()) return offsets.push_back(at);
  for (const int64_t i : Shown(shape[axis], summary)) {
    if (i != kGap) CollectOffsets(shape, axis + 1, at * shape[axis] + i, summary, offsets);
  }
}

// A finite number, as whole.fraction or whole.fraction e exponent.
struct Digits {
  std::string whole, fraction, exponent;
};

// The fewest digits that tell the value from its neighbours in the type, up to a limit.
Digits Shortest(double value, DType dtype, bool scientific, int max_digits) {
  std::string text;
  for (int digits = 0; digits <= max_digits; ++digits) {
    text = scientific ? absl::StrFormat("%#.*e", digits, value)
                      : absl::StrFormat("%#.*f", digits, value);
    double parsed = 0;
    if (absl::SimpleAtod(text, &parsed) &&
        kernels::ElementBits(dtype, parsed) == kernels::ElementBits(dtype, value)) {
      break;
    }
  }
  const size_t point = text.find('.');
  const size_t e = std::min(text.find('e'), text.size());
  Digits digits{text.substr(0, point), text.substr(point + 1, e - point - 1), text.substr(e)};
  digits.fraction.erase(digits.fraction.find_last_not_of('0') + 1);
  return digits;
}

std::string NotFinite(double value) {
  return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

// From here on the type cannot tell neighbouring integers apart, or nearly so.
double LargestPositional(DType dtype, double for_f64) {
  return dtype == f64 ? for_f64 : dtype == f32 ? 1e6 : 1e3;
}

std::string FormatScalar(double value, DType dtype) {
  if (!std::isfinite(value)) return NotFinite(value);
  const double size = std::abs(value);
  const bool scientific = size != 0 && (size < 1e-4 || size >= LargestPositional(dtype, 1e16));
  const auto [whole, fraction, exponent] = Shortest(value, dtype, scientific, 24);
  if (fraction.empty()) return whole + (scientific ? exponent : ".0");
  return whole + "." + fraction + exponent;
}

bool NeedsScientific(const std::vector<double>& values, DType dtype) {
  double low = HUGE_VAL;
  double high = 0;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    low = std::min(low, std::abs(value));
    high = std::max(high, std::abs(value));
  }
  // Compared in the type's own precision, so that an f32 0.0001 counts as 0.0001.
  const auto below = [dtype](double a, double b) {
    return kernels::ElementBits(dtype, a) < kernels::ElementBits(dtype, b);
  };
  return high != 0 &&
         (high >= LargestPositional(dtype, 1e8) || below(low, 1e-4) || below(1e3, high / low));
}

// With their points lined up.
std::vector<std::string> FormatFloats(const std::vector<double>& values, DType dtype) {
  const bool scientific = NeedsScientific(values, dtype);
  std::vector<Digits> all;
  size_t fraction_width = 0;
  size_t exponent_width = 0;
  for (const double value : values) {
    all.push_back(std::isfinite(value) ? Shortest(value, dtype, scientific, kMaxFractionDigits)
                                       : Digits());
    fraction_width = std::max(fraction_width, all.back().fraction.size());
    exponent_width = std::max(exponent_width, all.back().exponent.size());
  }
  std::vector<std::string> words;
  for (size_t i = 0; i < values.size(); ++i) {
    auto& [whole, fraction, exponent] = all[i];
    fraction.resize(fraction_width, scientific ? '0' : ' ');
    if (!exponent.empty()) exponent.insert(2, exponent_width - exponent.size(), '0');
    words.push_back(whole.empty() ? NotFinite(values[i])
                                  : absl::StrCat(whole, ".", fraction, exponent));
  }
  return words;
}

void AlignRight(std::vector<std::string>& words, size_t width) {
  for (const std::string& word : words) width = std::max(width, word.size());
  for (std::string& word : words) word.insert(0, width - word.size(), ' ');
}

// As Python shows one: (1+2j), or 2j.
std::string FormatComplexScalar(double real, double imaginary, DType dtype) {
  const auto part = [&](double x) {
    return std::string(absl::StripSuffix(FormatScalar(x, dtype), ".0"));
  };
  if (real == 0 && !std::signbit(real)) return part(imaginary) + "j";
  return absl::StrCat("(", part(real), part(imaginary).starts_with('-') ? "" : "+", part(imaginary),
                      "j)");
}

// Each part is lined up by itself.
std::vector<std::string> FormatComplex(const Node* node, const std::vector<int64_t>& offsets) {
  const DType dtype = kernels::RealOf(node->type.dtype);
  const kernels::Buffer elements = graph::OnHost(node);
  std::array<std::vector<double>, 2> parts;
  for (const int64_t offset : offsets) {
    for (const int i : {0, 1}) {
      parts[i].push_back(dtype == f32 ? reinterpret_cast<float*>(elements.data())[2 * offset + i]
                                      : reinterpret_cast<double*>(elements.data())[2 * offset + i]);
    }
  }
  if (node->type.shape.rank() == 0) return {FormatComplexScalar(parts[0][0], parts[1][0], dtype)};
  std::vector words = FormatFloats(parts[0], dtype), seconds = FormatFloats(parts[1], dtype);
  for (std::string& word : seconds) {
    if (!word.starts_with('-')) word.insert(0, "+");
    word.insert(word.find_last_not_of(' ') + 1, "j");
  }
  AlignRight(words, 0);
  AlignRight(seconds, 0);
  for (size_t i = 0; i < words.size(); ++i) words[i] += seconds[i];
  return words;
}

// The elements at those offsets, all of one width.
std::vector<std::string> Format(const Node* node, const std::vector<int64_t>& offsets) {
  const auto& [shape, dtype] = node->type;
  if (IsComplex(dtype)) return FormatComplex(node, offsets);
  std::vector<std::string> words;
  std::vector<double> floats;
  const kernels::Buffer elements = graph::OnHost(node);
  kernels::VisitStored(dtype, [&]<class T>(T) {
    for (const int64_t offset : offsets) {
      const auto value = static_cast<Computed<T>>(reinterpret_cast<T*>(elements.data())[offset]);
      if constexpr (std::integral<T>) {
        words.push_back(node->type.dtype != boolean ? std::to_string(value)
                        : value != 0                ? "True"
                                                    : "False");
      } else {
        floats.push_back(value);
      }
    }
  });
  if (shape.rank() == 0)
    return IsFloat(dtype) ? std::vector{FormatScalar(floats[0], dtype)} : words;
  if (IsFloat(dtype)) words = FormatFloats(floats, dtype);
  AlignRight(words, dtype == boolean ? std::string_view("False").size() : 0);
  return words;
}

// Appends one bracketed level, taking its words from the front of `words`.
void Lay(const Shape& shape, int axis, bool summary, std::span<const std::string>& words,
         std::string& text) {
  const std::string indent(axis + 1, ' ');
  const int levels_below = shape.rank() - axis - 1;
  text += '[';
  for (const int64_t i : Shown(shape[axis], summary)) {
    if (levels_below > 0) {
      if (i != 0) text += std::string(levels_below, '\n') + indent;
      i == kGap ? void(text += "...") : Lay(shape, axis + 1, summary, words, text);
      continue;
    }
    const std::string word = i == kGap ? "..." : words.front();
    if (i != kGap) words = words.subspan(1);
    const size_t column = text.size() - (text.rfind('\n') + 1);
    if (i != 0 && column + 1 + word.size() > kLineWidth - shape.rank()) {
      text.erase(text.find_last_not_of(' ') + 1);
      text += "\n" + indent;
    } else if (i != 0) {
      text += ' ';
    }
    text += word;
  }
  text += ']';
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  const Call call("operator<<", Location());
  const graph::Handle read = Read(tensor);
  const Node* node = read.get();
  const Shape& shape = node->type.shape;
  if (node->type.size() == 0) return out << "[]";
  const bool summary = node->type.size() > kSummaryThreshold;
  std::vector<int64_t> offsets;
  CollectOffsets(shape, 0, 0, summary, offsets);
  const std::vector<std::string> words = Format(node, offsets);
  if (shape.rank() == 0) return out << words[0];
  std::span<const std::string> rest = words;
  std::string text;
  Lay(shape, 0, summary, rest, text);
  return out << text;
}

}  // namespace lull
