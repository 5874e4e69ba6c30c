#include "graph/base/size.h"

#include <algorithm>
#include <ostream>
#include <utility>

#include "graph/base/scopes.h"

namespace lull::graph {
namespace {

// The code of the first unknown size: far from any size, index or limit of a type.
constexpr int64_t kFirstCode = -0x5eed'0000'0000'0000;
// More than fit in memory.
constexpr int64_t kCodesPerTrace = int64_t{1} << 40;

Size Compute(Formula formula, Size a, Size b) {
  return a.known() && b.known() ? Evaluate(formula, a.code(), b.code())
                                : SizeTrace::Current()->Derive(formula, a, b);
}

[[noreturn]] void Overflow(int64_t a, const char* symbol, int64_t b) {
  Fail<ShapeError>("the size overflows: ", a, symbol, b);
}

int64_t Sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) Overflow(a, " + ", b);
  return sum;
}

int64_t Difference(int64_t a, int64_t b) {
  int64_t difference = 0;
  if (__builtin_sub_overflow(a, b, &difference)) Overflow(a, " - ", b);
  return difference;
}

int64_t Product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) Overflow(a, " * ", b);
  return product;
}

int64_t Quotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return Difference(0, a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace

int64_t Evaluate(Formula formula, int64_t a, int64_t b) {
  switch (formula) {
    case Formula::kSum: return Sum(a, b);
    case Formula::kDifference: return Difference(a, b);
    case Formula::kProduct: return Product(a, b);
    case Formula::kQuotient: return Quotient(a, b);
    case Formula::kMin: return std::min(a, b);
    case Formula::kMax: return std::max(a, b);
    default: return a == 1 ? b : a;
  }
}

bool Size::IsUnknown(int64_t code) {
  return SizeTrace::Current() != nullptr && SizeTrace::Current()->Has(code);
}

// The shortcuts keep a size known, or the same unknown, where it plainly is.
Size operator+(Size a, Size b) {
  if (!a.known() && a.code() == b.code()) return a * 2;
  return a.code() == 0 ? b : b.code() == 0 ? a : Compute(Formula::kSum, a, b);
}

Size operator-(Size a, Size b) { return b.code() == 0 ? a : Compute(Formula::kDifference, a, b); }

Size operator*(Size a, Size b) {
  return a.code() == 1 ? b : b.code() == 1 ? a : Compute(Formula::kProduct, a, b);
}

Size operator/(Size a, Size b) { return b.code() == 1 ? a : Compute(Formula::kQuotient, a, b); }
Size Min(Size a, Size b) { return Compute(Formula::kMin, a, b); }
Size Max(Size a, Size b) { return Compute(Formula::kMax, a, b); }

Size Stretch(Size a, Size b) {
  if (a.known() || a.code() == b.code()) return a.code() == 1 ? b : a;
  return b.code() == 1 ? a : Compute(Formula::kStretch, a, b);
}

bool RequireEqual(Size a, Size b) {
  if (a.code() == b.code()) return true;
  if (a.known() && b.known()) return false;
  SizeTrace::Current()->Demand(/*equal=*/true, a, b);
  return true;
}

bool RequireAtMost(Size a, Size b) {
  if (a.known() && b.known()) return a.code() <= b.code();
  SizeTrace::Current()->Demand(/*equal=*/false, a, b);
  return true;
}

std::ostream& operator<<(std::ostream& out, Size size) {
  return size.known() ? out << size.code() : out << '?';
}

SizeTrace::SizeTrace()
    : outer_(std::exchange(current_, this)),
      rules_{outer_ != nullptr ? outer_->rules_.first_code + kCodesPerTrace : kFirstCode} {}

SizeTrace::~SizeTrace() { current_ = outer_; }

void SizeTrace::NotePeek() {
  for (SizeTrace* trace = current_; trace != nullptr; trace = trace->outer_) trace->peeked_ = true;
}

Size SizeTrace::NewSize() { return Derive(Formula::kFree, 0, 0); }

Size SizeTrace::Derive(Formula formula, Size a, Size b) {
  const int64_t code = rules_.first_code + std::ssize(rules_.terms);
  if (formula != Formula::kFree) {
    const auto [entry, is_new] = codes_.try_emplace({formula, OwnCode(a), OwnCode(b)}, code);
    if (!is_new) return entry->second;
  }
  rules_.terms.push_back({formula, a.code(), b.code()});
  return code;
}

void SizeTrace::Demand(bool equal, Size a, Size b) {
  rules_.conditions.push_back({equal, OwnCode(a), OwnCode(b), current_call, ScopePath()});
}

bool SizeTrace::Has(int64_t code) const {
  return rules_.Has(code) || (outer_ != nullptr && outer_->Has(code));
}

// A solver gets no number for an outer trace's size.
int64_t SizeTrace::OwnCode(Size size) const {
  if (!size.known() && size.code() < rules_.first_code) {
    Fail<ShapeError>("it needs a size that is unknown in an enclosing body");
  }
  return size.code();
}

}  // namespace lull::graph
