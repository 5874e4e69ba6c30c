#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "imperative/core/record.h"
#include "imperative/io/csv.h"
#include "imperative/io/input_file.h"
#include "imperative/io/output_file.h"
#include "lull/io.h"

namespace lull {

using namespace internal;

namespace {

// Empty text is quoted too, so that no row is blank.
void AppendText(std::string_view text, char delimiter, std::string& out) {
  if (absl::StrContains(text, '\0')) Fail<ValueError>("a table's text holds a zero byte");
  const char* const apostrophe = io::NeedsApostrophe(text) ? "'" : "";
  if (text.empty() || text.starts_with(' ') || text.ends_with(' ') ||
      text.find_first_of(",;|\t\r\n\"") != std::string_view::npos) {
    absl::StrAppend(&out, "\"", apostrophe, absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
  } else {
    absl::StrAppend(&out, apostrophe, text);
  }
  out += delimiter;
}

// In the fewest digits that read back as it. Without an exponent, a large one would be a code.
template <class T>
void AppendNumber(T number, bool is_first, std::string& out) {
  std::array<char, 32> digits;
  if (std::isnan(number)) {
    out += is_first ? "\"\"" : "";
  } else if (std::abs(number) >= 0x1p53) {
    out.append(
        digits.data(),
        std::to_chars(digits.begin(), digits.end(), number, std::chars_format::scientific).ptr);
  } else {
    out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  }
}

// Returns the number of rows.
int64_t CheckTable(const Table& table) {
  std::set<std::string_view> names;
  const auto add = [&](const std::string& name) {
    if (name.empty() || !names.insert(name).second)
      Fail<ValueError>("each column needs a name of its own, but one has '", name, "'");
  };
  std::ranges::for_each(table.names, add);
  if (table.names.empty() && table.text.empty()) Fail<ValueError>("the table has no column");
  const Shape shape = table.values.defined() || !table.names.empty()
                          ? ShapeOf(table.values)
                          : Shape{std::ssize(table.text.begin()->second), 0};
  if (shape.rank() != 2 || shape[1] != std::ssize(table.names))
    Fail<ShapeError>("the values must be [rows, ", table.names.size(), "], but are ", shape);
  for (const auto& [name, cells] : table.text) {
    add(name);
    if (std::ssize(cells) != shape[0])
      Fail<ShapeError>("the table has ", shape[0], " rows, but the column '", name, "' has ",
                       cells.size());
  }
  return shape[0];
}

std::vector<double> NumbersOf(const Table& table) {
  if (table.names.empty()) return {};
  const Tensor wide = Cast(table.values, f64);
  if (RequireReal(DTypeOf(table.values)) == i64 && any_of(abs(wide) >= 0x1p53).item<bool>())
    Fail<ValueError>("an integer from 2^53 on would be rounded. Save its column as text");
  return wide.to_vector<double>();
}

}  // namespace

void save_table(const std::string& path, const Table& table, Location location) {
  constexpr size_t kBlockBytes = 1 << 20;
  const Call call("save_table", location, table.values);
  io::CheckPath(path);
  const char delimiter = absl::EndsWithIgnoreCase(path, ".tsv") ? '\t' : ',';
  if (delimiter == ',' && !absl::EndsWithIgnoreCase(path, ".csv"))
    io::Reject(io::NameFile(path), "must end in .csv or .tsv");
  const int64_t rows = CheckTable(table);
  const std::vector<double> numbers = NumbersOf(table);
  const bool are_f32 = !table.names.empty() && DTypeOf(table.values) == f32;

  io::OutputFile file(path);
  std::string out;
  for (const std::string& name : table.names) AppendText(name, delimiter, out);
  for (const auto& [name, cells] : table.text) AppendText(name, delimiter, out);
  out.back() = '\n';
  auto number = numbers.begin();
  for (int64_t row = 0; row < rows; ++row) {
    for (size_t i = 0; i < table.names.size(); ++i, ++number) {
      are_f32 ? AppendNumber(static_cast<float>(*number), i == 0, out)
              : AppendNumber(*number, i == 0, out);
      out += delimiter;
    }
    for (const auto& [name, cells] : table.text) AppendText(cells[row], delimiter, out);
    out.back() = '\n';
    if (out.size() >= kBlockBytes) file.Write(std::exchange(out, {}));
  }
  file.Write(out);
  file.Commit();
}

}  // namespace lull
