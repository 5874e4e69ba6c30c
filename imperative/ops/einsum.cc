// einsum, as sums and batched matrix products.
#include <algorithm>
#include <map>
#include <optional>
#include <queue>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "imperative/core/autocast.h"
#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "lull/attention.h"
#include "lull/convolution.h"

namespace lull {

using namespace internal;

namespace {

// One character for each axis. Those of an ellipsis are 1 for its last axis, 2 for the one before,
// and so on, so that they line up as broadcasting has it.
using Labels = std::string;

struct Term {
  Tensor tensor;
  Labels labels;
  DType sums = f32;  // The tensor may be narrower.

  bool has(char label) const { return labels.find(label) != Labels::npos; }
  int axis(char label) const { return static_cast<int>(labels.find(label)); }
  Size size(char label) const { return ShapeOf(tensor)[axis(label)]; }
};

template <class Test>
Labels Filter(Labels labels, const Test& keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

bool Contains(std::string_view labels, char label) { return labels.find(label) != labels.npos; }

// `text` is one side of a comma. An ellipsis in it stands for that many axes.
Labels Expand(std::string_view text, int ellipsis_rank) {
  Labels labels(text);
  if (const size_t at = labels.find("..."); at != Labels::npos) {
    labels.erase(at, 3);
    for (int axis = 1; axis <= ellipsis_rank; ++axis) labels.insert(at, 1, static_cast<char>(axis));
  }
  return labels;
}

int CountLetters(std::string_view text) {
  const Labels letters = Expand(text, 0);
  if (!std::ranges::all_of(letters, absl::ascii_isalpha)) {
    Fail<ValueError>("'", text, "' may hold only letters and one ellipsis");
  }
  return static_cast<int>(letters.size());
}

// Keeps the diagonal wherever a label comes twice.
Term Diagonal(Term term) {
  for (int axis = static_cast<int>(term.labels.size()) - 1; axis > 0; --axis) {
    const int first = term.axis(term.labels[axis]);
    if (first == axis) continue;
    const Shape shape = ShapeOf(term.tensor);
    if (!RequireEqual(shape[first], shape[axis])) {
      Fail<ShapeError>("'", term.labels[axis], "' names two axes of different sizes in ", shape);
    }
    const Tensor on_it = IotaAlong(shape, first, i32) == IotaAlong(shape, axis, i32);
    term.tensor = Cast(sum(where(on_it, term.tensor, false), axis), DTypeOf(term.tensor));
    term.labels.erase(axis, 1);
  }
  return term;
}

// Sums over the labels that are not listed, and puts the others in that order.
Tensor Arrange(const Term& term, const Labels& labels) {
  std::vector<int> summed;
  for (const char label : term.labels) {
    if (!Contains(labels, label)) summed.push_back(term.axis(label));
  }
  const Term rest{
      summed.empty() ? term.tensor : Cast(sum(Cast(term.tensor, term.sums), summed), term.sums),
      Filter(term.labels, [&](char label) { return Contains(labels, label); })};
  std::vector<int> order;
  for (const char label : labels) order.push_back(rest.axis(label));
  return transpose(rest.tensor, order);
}

Dims SizesOf(const Term& term, const Labels& labels) {
  Dims sizes;
  for (const char label : labels) sizes.push_back(term.size(label).code());
  return sizes;
}

// As [batch..., rows, columns]. Inner axes of size 1 stretch to the other side's.
Tensor AsMatrices(const Term& term, const Labels& batch, const Labels& rows, const Labels& columns,
                  const Term& other) {
  const Labels labels = batch + rows + columns;
  Dims sizes = SizesOf(term, labels);
  for (size_t axis = batch.size(); axis < labels.size(); ++axis) {
    if (other.has(labels[axis]))
      sizes[axis] = Stretch(sizes[axis], other.size(labels[axis])).code();
  }
  const Shape shape = graph::ToShape(sizes);
  const auto first_row = static_cast<int>(batch.size());
  const auto first_column = static_cast<int>(batch.size() + rows.size());
  sizes.resize(first_row);
  sizes.push_back(graph::CountOf(graph::Part(shape, first_row, first_column)).code());
  sizes.push_back(graph::CountOf(graph::Part(shape, first_column, shape.rank())).code());
  return Reshape(broadcast_to(Arrange(term, labels), shape), graph::ToShape(sizes));
}

// Their product, summed over the labels that are not needed later.
Term Contract(const Term& a, const Term& b, const Labels& needed) {
  const auto pick = [&](const Term& from, bool shared, bool kept) {
    return Filter(from.labels, [&](char label) {
      return (a.has(label) && b.has(label)) == shared && Contains(needed, label) == kept;
    });
  };
  const Labels batch = pick(a, true, true), inner = pick(a, true, false);
  const Labels rows = pick(a, false, true), columns = pick(b, false, true);
  const Tensor left = AsMatrices(a, batch, rows, inner, b);
  const Tensor right = AsMatrices(b, batch, inner, columns, a);
  const Tensor product =
      inner.empty() ? Cast(left, a.sums) * Cast(right, a.sums) : matmul(left, right, a.sums);
  Dims sizes(ShapeOf(product).begin(), ShapeOf(product).end() - 2);
  for (const Dims& more : {SizesOf(a, rows), SizesOf(b, columns)}) {
    sizes.insert(sizes.end(), more.begin(), more.end());
  }
  return {Reshape(product, graph::ToShape(sizes)), batch + rows + columns, a.sums};
}

// Each label's size, other than 1, must be the same wherever it stands. `seen` has a term for each.
void CheckSizes(std::map<char, Term>& seen, const Term& b) {
  for (const char label : b.labels) {
    Term& a = seen.try_emplace(label, b).first->second;
    if (!graph::Broadcast({a.size(label).code()}, {b.size(label).code()})) {
      Fail<ShapeError>("'", absl::ascii_isalpha(label) ? Labels(1, label) : "...", "' has size ",
                       a.size(label), " in shape ", ShapeOf(a.tensor), " and ", b.size(label),
                       " in shape ", ShapeOf(b.tensor));
    }
    if (a.size(label).code() == 1 || (!a.size(label).known() && b.size(label).code() > 1)) a = b;
  }
}

// Contracts terms greedily, the pair with the smallest result first. A term is compared with only a
// few others, so the cost is linear, and with few terms those are all of them.
class Contractor {
 public:
  Contractor(std::vector<Term> terms, Labels output)
      : terms_(std::move(terms)), output_(std::move(output)), versions_(terms_.size()) {
    for (size_t i = 0; i < terms_.size(); ++i) Enter(i);
    for (size_t i = 0; i < terms_.size(); ++i) Offer(i);
  }

  Term Run() && {
    while (holders_[kAny].size() > 1) {
      const auto [elements, b, a, versions] = pairs_.top();
      pairs_.pop();
      if (versions != versions_[a] + versions_[b]) continue;
      Term product = Contract(terms_[a], terms_[b], NeededBesides(a, b));
      Leave(a);
      Leave(b);
      terms_[a] = std::move(product);
      terms_[b] = {};
      Enter(a);
      Offer(a);
    }
    return std::move(terms_[0]);
  }

 private:
  static constexpr char kAny = 0;  // A label that every term counts as having.
  static constexpr int kNeighbours = 3;

  void Enter(size_t i) {
    for (const char label : terms_[i].labels + kAny) holders_[label].insert(i);
  }

  void Leave(size_t i) {
    for (const char label : terms_[i].labels + kAny) holders_[label].erase(i);
    ++versions_[i];
  }

  // Those of their labels that the output or another term has.
  Labels NeededBesides(size_t a, size_t b) {
    return Filter(terms_[a].labels + terms_[b].labels, [&](char label) {
      return Contains(output_, label) ||
             std::ssize(holders_[label]) > int{terms_[a].has(label)} + int{terms_[b].has(label)};
    });
  }

  // With its nearest neighbours on both sides, among the holders of each of its labels.
  void Offer(size_t i) {
    std::set<size_t> others;
    for (const char label : terms_[i].labels + kAny) {
      const std::set<size_t>& holders = holders_[label];
      const auto own = holders.find(i);
      others.insert(std::ranges::prev(own, kNeighbours, holders.begin()),
                    std::ranges::next(own, kNeighbours + 1, holders.end()));
    }
    others.erase(i);
    for (const size_t other : others) {
      const size_t a = std::min(i, other), b = std::max(i, other);
      pairs_.emplace(ElementsOf(a, b), b, a, versions_[a] + versions_[b]);
    }
  }

  // An unknown size counts as a large one.
  double ElementsOf(size_t a, size_t b) {
    const Labels needed = NeededBesides(a, b);
    double elements = 1;
    for (const size_t side : {a, b}) {
      for (const char label : terms_[side].labels) {
        if (!Contains(needed, label) || (side == b && terms_[a].has(label))) continue;
        const Size size = terms_[side].size(label);
        elements *= size.known() ? static_cast<double>(size.code()) : 1000;
      }
    }
    return elements;
  }

  using Pair = std::tuple<double, size_t, size_t, int>;
  std::vector<Term> terms_;
  const Labels output_;
  std::vector<int> versions_;  // A pair is stale once one of its terms has changed.
  std::map<char, std::set<size_t>> holders_;
  std::priority_queue<Pair, std::vector<Pair>, std::greater<>> pairs_;
};

// With no arrow: the ellipsis, and then the letters that come once, in alphabetical order.
Labels OutputOf(const std::vector<std::string_view>& sides, const Labels& all, int ellipsis_rank) {
  if (sides.size() == 1) {
    std::map<char, int> counts;
    for (const char label : all) ++counts[label];
    Labels once =
        Filter(all, [&](char label) { return absl::ascii_isalpha(label) && counts[label] == 1; });
    std::ranges::sort(once);
    return Expand("..." + once, ellipsis_rank);
  }
  CountLetters(sides[1]);
  Labels output = Expand(sides[1], ellipsis_rank);
  for (const char label : output) {
    if (!Contains(all, label) || std::ranges::count(output, label) > 1) {
      Fail<ValueError>("'", label, "' must come once in the output, and in some input");
    }
  }
  return output;
}

Tensor Einsum(std::string_view equation, const Tensors& operands, std::optional<DType> result,
              Location location) {
  const Call call("einsum", location, operands.empty() ? Tensor() : operands[0]);
  const std::string compact = absl::StrReplaceAll(equation, {{" ", ""}});
  const std::vector<std::string_view> sides = absl::StrSplit(compact, absl::MaxSplits("->", 1));
  const std::vector<std::string_view> inputs = absl::StrSplit(sides[0], ',');
  if (inputs.size() != operands.size()) {
    Fail<ValueError>("'", equation, "' has ", inputs.size(), " inputs, but there are ",
                     operands.size(), " tensors");
  }
  DType dtype = DTypeOf(operands[0]);
  for (const Tensor& operand : operands) dtype = Promote(dtype, DTypeOf(operand));
  ProductTypes types(dtype, result);
  // Autocast leaves alone what is no product.
  if (operands.size() == 1)
    std::tie(types.factors, types.result) = std::pair(dtype, result.value_or(dtype));

  std::vector<Term> terms;
  std::map<char, Term> seen;
  Labels all;
  int ellipsis_rank = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int spare = ShapeOf(operands[i]).rank() - CountLetters(inputs[i]);
    if (spare < 0 || (spare > 0 && !Contains(inputs[i], '.'))) {
      Fail<ShapeError>("'", inputs[i], "' does not fit shape ", ShapeOf(operands[i]));
    }
    ellipsis_rank = std::max(ellipsis_rank, spare);
    const Labels labels = Expand(inputs[i], spare);
    all += labels;
    const Term term = Diagonal({types.Factor(operands[i]), labels, types.sums});
    CheckSizes(seen, term);
    terms.push_back(term);
  }
  const Labels output = OutputOf(sides, all, ellipsis_rank);
  return Cast(Arrange(Contractor(std::move(terms), output).Run(), output), types.result);
}

}  // namespace

Tensor einsum(std::string_view equation, const Tensors& operands, Location location) {
  return Einsum(equation, operands, std::nullopt, location);
}

Tensor einsum(std::string_view equation, const Tensors& operands, DType result, Location location) {
  return Einsum(equation, operands, result, location);
}

}  // namespace lull
