#include "imperative/inspect/table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graph/base/call.h"

namespace lull::internal {

std::string Tabulate(const std::vector<Row>& rows, size_t numbers) {
  std::vector<int> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], static_cast<int>(row[i].size()));
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      absl::StrAppendFormat(&line, "%*s  ", i < numbers ? widths[i] : -widths[i], row[i]);
    std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string FormatBytes(int64_t bytes) {
  auto amount = static_cast<double>(bytes);
  for (const char* unit : {"B", "kB", "MB"}) {
    if (amount < 999.5) return absl::StrFormat("%.3g %s", amount, unit);
    amount /= 1000;
  }
  return absl::StrFormat("%.2f GB", amount);
}

std::string FormatLine(Location location) {
  return location.line() != 0 ? graph::Describe(location) : "";
}

}  // namespace lull::internal
