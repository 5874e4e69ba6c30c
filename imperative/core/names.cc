#include "imperative/core/names.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "imperative/core/record.h"

namespace lull {
namespace internal {
namespace {

// Levenshtein's, on the ends of long names.
size_t EditDistance(std::string_view a, std::string_view b) {
  constexpr size_t kMaxLength = 128;
  for (std::string_view* text : {&a, &b})
    text->remove_prefix(std::max(text->size(), kMaxLength) - kMaxLength);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = std::exchange(diagonal, row[j]) + (letter != b[j - 1] ? 1 : 0);
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string Listed(std::span<const std::string> names) {
  constexpr size_t kShown = 8;
  std::string text = absl::StrJoin(names.first(std::min(kShown, names.size())), ", ");
  if (names.size() > kShown) absl::StrAppend(&text, " and ", names.size() - kShown, " more");
  return text;
}

std::string NearestNames(std::string_view missing, const NamedTensors& among) {
  constexpr size_t kShown = 3;
  if (among.empty()) return "; there are none";
  std::vector<std::pair<size_t, std::string_view>> ranked;
  for (const auto& [name, tensor] : among) {
    // A name often lacks only a prefix, such as "model.".
    const bool is_part = name.ends_with(missing) || missing.ends_with(name);
    ranked.emplace_back(is_part ? 1 : EditDistance(missing, name), name);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(kShown, ranked.size()));
  return "; the nearest names are " +
         absl::StrJoin(ranked, ", ", [](std::string* out, const auto& entry) {
           absl::StrAppend(out, "'", entry.second, "'");
         });
}

}  // namespace internal

const Tensor& NamedTensors::at(const std::string& name, Location location) const {
  if (const auto found = find(name); found != end()) return found->second;
  const internal::Call call("NamedTensors::at", location);
  graph::Fail<ValueError>("there is no tensor named '", name, "'",
                          internal::NearestNames(name, *this));
}

Tensor& NamedTensors::at(const std::string& name, Location location) {
  return const_cast<Tensor&>(std::as_const(*this).at(name, location));
}

NamedTensors NamedTensors::under(const std::string& name, Location location) const {
  const internal::Call call("NamedTensors::under", location);
  const std::string prefix = name + ".";
  NamedTensors inner;
  for (auto at = lower_bound(prefix); at != end() && at->first.starts_with(prefix); ++at)
    inner[at->first.substr(prefix.size())] = at->second;
  if (inner.empty())
    graph::Fail<ValueError>("no name starts with '", prefix, "'",
                            internal::NearestNames(name, *this));
  return inner;
}

}  // namespace lull
