#include "imperative/inspect/printing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <mutex>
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
#include "lull/inspect.h"

namespace lull {

using namespace internal;

namespace {

constexpr int64_t kGap = -1;
constexpr int kMaxPrecision = 24;

constinit std::mutex print_mutex;
constinit PrintOptions print_settings;

// For each axis, the places that are shown.
using Places = std::vector<std::vector<int64_t>>;

std::vector<int64_t> Edges(int64_t size, int64_t head, int64_t tail) {
  std::vector<int64_t> places;
  for (int64_t i = 0; i < size; ++i) {
    const bool skips = i == head && size > head + tail;
    places.push_back(skips ? kGap : i);
    if (skips) i = size - tail - 1;
  }
  return places;
}

Places EdgesOf(const Shape& shape, int64_t items) {
  Places places;
  for (const int64_t size : shape) places.push_back(Edges(size, items, items));
  return places;
}

void CollectOffsets(const Shape& shape, int axis, int64_t at, const Places& places,
                    std::vector<int64_t>& offsets) {
  if (axis == shape.rank()) return offsets.push_back(at);
  for (const int64_t i : places[axis]) {
    if (i != kGap) CollectOffsets(shape, axis + 1, at * shape[axis] + i, places, offsets);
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
  const int precision = print_options().precision;
  const int digits = precision < PrintOptions().precision ? precision : kMaxPrecision;
  const auto [whole, fraction, exponent] = Shortest(value, dtype, scientific, digits);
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
  const int precision = print_options().precision;
  std::vector<Digits> all;
  size_t fraction_width = 0;
  size_t exponent_width = 0;
  for (const double value : values) {
    all.push_back(std::isfinite(value) ? Shortest(value, dtype, scientific, precision) : Digits());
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
void Lay(const Places& places, int axis, size_t width, std::span<const std::string>& words,
         std::string& text) {
  const std::string indent(axis + 1, ' ');
  const size_t levels_below = places.size() - axis - 1;
  text += '[';
  for (const int64_t i : places[axis]) {
    if (levels_below > 0) {
      if (i != 0) text += std::string(levels_below, '\n') + indent;
      i == kGap ? void(text += "...") : Lay(places, axis + 1, width, words, text);
      continue;
    }
    const std::string word = i == kGap ? "..." : words.front();
    if (i != kGap) words = words.subspan(1);
    const size_t column = text.size() - (text.rfind('\n') + 1);
    if (i != 0 && column + 1 + word.size() + places.size() > width) {
      text.erase(text.find_last_not_of(' ') + 1);
      text += "\n" + indent;
    } else if (i != 0) {
      text += ' ';
    }
    text += word;
  }
  text += ']';
}

std::string Printed(const Node* node, const Places& places) {
  if (node->type.size() == 0) return "[]";
  std::vector<int64_t> offsets;
  CollectOffsets(node->type.shape, 0, 0, places, offsets);
  const std::vector<std::string> words = Format(node, offsets);
  if (places.empty()) return words[0];
  std::span<const std::string> rest = words;
  std::string text;
  Lay(places, 0, print_options().line_width, rest, text);
  return text;
}

Places AsNumPyShows(const Node* node) {
  const PrintOptions options = print_options();
  const int64_t size = node->type.size();
  if (size == 0) return {};
  return EdgesOf(node->type.shape, size > options.threshold ? options.edge_items : size);
}

// Of the last axis. Each takes a line or more.
int64_t CountRows(const Places& places) {
  int64_t rows = 1;
  for (size_t axis = 0; axis + 1 < places.size(); ++axis)
    rows *= std::ssize(places[axis]) - std::ranges::count(places[axis], kGap);
  return rows;
}

}  // namespace

std::string internal::Shortened(const Tensor& tensor) {
  const Call call("operator<<", Location());
  const graph::Handle read = Read(tensor);
  const Shape& shape = read->type.shape;
  const PrintOptions options = print_options();
  Places places = AsNumPyShows(read.get());
  std::string text;
  const auto fits = [&] {
    if (CountRows(places) > options.max_lines) return false;
    text = Printed(read.get(), places);
    return std::ranges::count(text, '\n') < options.max_lines;
  };
  if (fits() || places.empty()) return text;
  places = EdgesOf(shape, options.edge_items);
  // The outer axes give way first: to their two ends, and then to their first.
  for (const int tail : {1, 0}) {
    for (int axis = 0; axis + 2 < shape.rank(); ++axis) {
      if (fits()) return text;
      places[axis] = Edges(shape[axis], 1, tail);
    }
  }
  return Printed(read.get(), places);
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  const Call call("operator<<", Location());
  const graph::Handle read = Read(tensor);
  return out << Printed(read.get(), AsNumPyShows(read.get()));
}

PrintOptions print_options() {
  const std::lock_guard lock(print_mutex);
  return print_settings;
}

void set_print_options(const PrintOptions& options, Location location) {
  const Call call("set_print_options", location);
  if (options.precision < 0 || options.precision > kMaxPrecision)
    Fail<ValueError>("precision must be from 0 to ", kMaxPrecision, ", but is ", options.precision);
  if (options.threshold < 0 ||
      std::min({options.edge_items, options.line_width, options.max_lines}) < 1)
    Fail<ValueError>("threshold must be at least 0, and edge_items, line_width and max_lines 1");
  const std::lock_guard lock(print_mutex);
  print_settings = options;
}

}  // namespace lull
