#include "graph/base/size_solver.h"

#include <string>
#include <utility>

namespace lull::graph {
namespace {

std::string Describe(int64_t number, const SizeSolver::Source& source) {
  if (source.what == nullptr) return Text(number, " (from the body)");
  return Text(number, " (from axis ", source.axis, " of ", source.what, " ", source.position, ")");
}

}  // namespace

std::optional<SizeSolver::Fact> SizeSolver::FactOf(int64_t code) const {
  return rules_.Has(code) ? facts_[code - rules_.first_code] : Fact{code};
}

std::optional<int64_t> SizeSolver::operator()(int64_t code) const {
  const std::optional<Fact> fact = FactOf(code);
  return fact ? std::optional(fact->number) : std::nullopt;
}

void SizeSolver::Learn(int64_t code, const Fact& fact) {
  if (const std::optional<Fact> old = FactOf(code)) {
    if (old->number == fact.number) return;
    Fail<ShapeError>("a size cannot be both ", Describe(old->number, old->source), " and ",
                     Describe(fact.number, fact.source));
  }
  facts_[code - rules_.first_code] = fact;
  learned_ = true;
}

void SizeSolver::Solve() {
  // From inputs to results first, so that a conflict is blamed on the op that it arises in.
  for (bool backwards = false;;) {
    learned_ = false;
    for (size_t i = 0; i < facts_.size(); ++i) {
      const int64_t code = rules_.first_code + static_cast<int64_t>(i);
      const SizeRules::Term& term = rules_.terms[i];
      if (term.formula == Formula::kFree) continue;
      if (backwards && facts_[i]) Invert(term, Fact(*facts_[i]));
      Apply(term, code);
    }
    for (const SizeRules::Condition& condition : rules_.conditions) Apply(condition);
    if (std::exchange(backwards, true) && !learned_) break;
  }
  for (const SizeRules::Term& term : rules_.terms) {
    const std::optional<Fact>& fact = facts_[&term - rules_.terms.data()];
    if (term.formula == Formula::kFree && fact && fact->number < 0) {
      Fail<ShapeError>("a size would have to be ", Describe(fact->number, fact->source));
    }
  }
}

void SizeSolver::Apply(const SizeRules::Condition& condition) {
  const std::optional<Fact> a = FactOf(condition.a);
  const std::optional<Fact> b = FactOf(condition.b);
  if (a && b) {
    if (condition.equal ? a->number == b->number : a->number <= b->number) return;
    throw ShapeError(ErrorMessage(condition.origin, condition.scope_path,
                                  Text("the size ", Describe(a->number, a->source),
                                       condition.equal ? " must equal " : " must be at most ",
                                       Describe(b->number, b->source))));
  }
  if (condition.equal && (a || b)) a ? Learn(condition.b, *a) : Learn(condition.a, *b);
}

void SizeSolver::Apply(const SizeRules::Term& term, int64_t code) {
  const std::optional<Fact> a = FactOf(term.a);
  const std::optional<Fact> b = FactOf(term.b);
  if (a && term.formula == Formula::kStretch && a->number != 1) return Learn(code, *a);
  if (!a || !b) return;
  const bool follows_b = a->source.what == nullptr || term.formula == Formula::kStretch;
  Learn(code, {Evaluate(term.formula, a->number, b->number), follows_b ? b->source : a->source});
}

void SizeSolver::Invert(const SizeRules::Term& term, const Fact& result) {
  const std::optional<Fact> a = FactOf(term.a);
  const std::optional<Fact> b = FactOf(term.b);
  const int64_t r = result.number;
  if (term.formula == Formula::kStretch && r == 1) Learn(term.a, result);
  if (a.has_value() == b.has_value()) return;
  const int64_t known = a ? a->number : b->number;
  const auto conclude = [&](int64_t number) {
    Learn(a ? term.b : term.a, {number, result.source});
  };
  switch (term.formula) {
    case Formula::kSum: return conclude(Evaluate(Formula::kDifference, r, known));
    case Formula::kDifference:
      return conclude(a ? Evaluate(Formula::kDifference, known, r)
                        : Evaluate(Formula::kSum, r, known));
    // If that leaves a remainder, the product will not be what it should.
    case Formula::kProduct:
      return known != 0 ? conclude(Evaluate(Formula::kQuotient, r, known)) : void();
    case Formula::kStretch: return (a ? known == 1 : known != r) ? conclude(r) : void();
    case Formula::kMin:
    case Formula::kMax: return known != r ? conclude(r) : void();
    default: return;  // Several numbers have one quotient.
  }
}

}  // namespace lull::graph
