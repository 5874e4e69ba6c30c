#include "imperative/core/host_numbers.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace lull::internal {
namespace {

using Entry = graph::NumbersDetail::Entry;

std::vector<Entry> EntriesOf(const Operand& x) {
  if (const auto& number = x.number()) {
    return std::visit(
        [](auto value) {
          return std::vector<Entry>{{static_cast<float>(value), static_cast<double>(value)}};
        },
        *number);
  }
  if (const graph::NumbersDetail* note = NumbersOf(NodeOf(x.tensor()))) return note->entries;
  return {{0, 0}, {1, 1}};
}

// Empty for an op that the host might round otherwise.
template <class T>
std::optional<T> Compute(Op op, T a, T b) {
  switch (op) {
    case Op::kAdd: return a + b;
    case Op::kSubtract: return a - b;
    case Op::kMultiply: return a * b;
    case Op::kDivide: return a / b;
    case Op::kNegate: return -a;
    default: return std::nullopt;
  }
}

}  // namespace

Tensor ApplyToNumbers(Op op, std::initializer_list<Node*> inputs, const Operand& a,
                      const Operand& b) {
  constexpr size_t kMaxEntries = 16;
  const std::vector<Entry> left = EntriesOf(a), right = EntriesOf(b);
  std::vector<Entry> entries;
  if (op == Op::kWhere) {
    entries = left;
    entries.insert(entries.end(), right.begin(), right.end());
  }
  for (const Entry x : left) {
    for (const Entry y : right) {
      if (const auto exact = Compute(op, x.exact, y.exact))
        entries.push_back({Compute(op, x.rounded, y.rounded).value(), *exact});
    }
  }
  std::erase_if(entries,
                [](Entry entry) { return std::isnan(entry.rounded) || std::isnan(entry.exact); });
  std::ranges::sort(entries);
  entries.erase(std::ranges::unique(entries).begin(), entries.end());
  // The result must tell them apart.
  if (entries.empty() || entries.size() > kMaxEntries ||
      std::ranges::adjacent_find(entries, {}, &Entry::rounded) != entries.end())
    return Apply(op, inputs);
  graph::Detail detail = graph::NumbersDetail{std::move(entries)};
  return Wrap(graph::Record({.op = op, .inputs = inputs, .detail = &detail}));
}

Tensor ExactlyInF64(const Tensor& x) {
  Tensor wide = Apply(Op::kCast, {NodeOf(x)}, graph::CastType{f64});
  for (const auto [rounded, exact] : NumbersOf(NodeOf(x))->entries) {
    if (rounded != exact) wide = where(x == rounded, exact, wide);
  }
  return wide;
}

}  // namespace lull::internal
