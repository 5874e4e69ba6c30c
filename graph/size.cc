#include "graph/size.h"

#include <algorithm>
#include <ostream>
#include <utility>

#include "graph/child_graphs.h"

namespace lull::graph {
namespace {

// The code of the first unknown size: far from any size, index or limit of a type.
constexpr int64_t kFirstCode = -0x5eed'0000'0000'0000;
// More than fit in memory.
constexpr int64_t kCodesPerTrace = int64_t{1} << 40;

constinit thread_local SizeTrace* current = nullptr;

template <SizeTrace::Formula kFormula>
Size Compute(Size a, Size b) {
  return a.known() && b.known() ? kFormula(a.code(), b.code()) : current->Derive(kFormula, a, b);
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

int64_t Smaller(int64_t a, int64_t b) { return std::min(a, b); }
int64_t Larger(int64_t a, int64_t b) { return std::max(a, b); }
int64_t Stretched(int64_t a, int64_t b) { return a == 1 ? b : a; }

}  // namespace

bool Size::IsUnknown(int64_t code) { return current != nullptr && current->Has(code); }

// The shortcuts keep a size known, or the same unknown, where it plainly is.
Size operator+(Size a, Size b) {
  return a.code() == 0 ? b : b.code() == 0 ? a : Compute<Sum>(a, b);
}

Size operator-(Size a, Size b) { return b.code() == 0 ? a : Compute<Difference>(a, b); }

Size operator*(Size a, Size b) {
  return a.code() == 1 ? b : b.code() == 1 ? a : Compute<Product>(a, b);
}

Size operator/(Size a, Size b) { return b.code() == 1 ? a : Compute<Quotient>(a, b); }
Size Min(Size a, Size b) { return Compute<Smaller>(a, b); }
Size Max(Size a, Size b) { return Compute<Larger>(a, b); }

Size Stretch(Size a, Size b) {
  if (a.known() || a.code() == b.code()) return Stretched(a.code(), b.code());
  return b.code() == 1 ? a : Compute<Stretched>(a, b);
}

bool RequireEqual(Size a, Size b) {
  if (a.code() == b.code()) return true;
  if (a.known() && b.known()) return false;
  current->Demand(/*equal=*/true, a, b);
  return true;
}

bool RequireAtMost(Size a, Size b) {
  if (a.known() && b.known()) return a.code() <= b.code();
  current->Demand(/*equal=*/false, a, b);
  return true;
}

std::ostream& operator<<(std::ostream& out, Size size) {
  return size.known() ? out << size.code() : out << '?';
}

SizeTrace::SizeTrace()
    : outer_(std::exchange(current, this)),
      first_code_(outer_ != nullptr ? outer_->first_code_ + kCodesPerTrace : kFirstCode) {}

SizeTrace::~SizeTrace() { current = outer_; }

Size SizeTrace::NewSize() { return Derive(nullptr, 0, 0); }

Size SizeTrace::Derive(Formula formula, Size a, Size b) {
  terms_.push_back({formula, OwnCode(a), OwnCode(b)});
  return first_code_ + std::ssize(terms_) - 1;
}

void SizeTrace::Demand(bool equal, Size a, Size b) {
  conditions_.push_back({equal, OwnCode(a), OwnCode(b), current_call, ScopePath()});
}

bool SizeTrace::Has(int64_t code) const {
  if (code < first_code_) return outer_ != nullptr && outer_->Has(code);
  return code < first_code_ + std::ssize(terms_);
}

// Solve gets no number for an outer trace's size.
int64_t SizeTrace::OwnCode(Size size) const {
  if (!size.known() && size.code() < first_code_) {
    Fail<ShapeError>("it needs a size that is unknown in an enclosing body");
  }
  return size.code();
}

int64_t SizeTrace::Solution::operator()(int64_t code) const {
  const bool unknown = code >= first_code_ && code < first_code_ + std::ssize(numbers_);
  return unknown ? numbers_[code - first_code_] : code;
}

SizeTrace::Solution SizeTrace::Solve(std::span<const int64_t> free_sizes) const {
  const auto needed = std::ranges::count(terms_, nullptr, &Term::formula);
  if (needed != std::ssize(free_sizes)) {
    Fail<ValueError>("there are ", needed, " unknown sizes, but ", free_sizes.size(), " numbers");
  }
  Solution solution;
  solution.first_code_ = first_code_;
  auto next = free_sizes.begin();
  for (const auto& [formula, a, b] : terms_) {
    solution.numbers_.push_back(formula == nullptr ? *next++ : formula(solution(a), solution(b)));
  }
  for (const Condition& condition : conditions_) {
    const int64_t a = solution(condition.a);
    const int64_t b = solution(condition.b);
    if (condition.equal ? a == b : a <= b) continue;
    throw ShapeError(ErrorMessage(
        condition.origin, condition.scope_path,
        Text("the size ", a, condition.equal ? " must equal " : " must be at most ", b)));
  }
  return solution;
}

}  // namespace lull::graph
