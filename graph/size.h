// Sizes that may be unknown while a body is traced. Inference rules and composites do their
// arithmetic with these, so one trace holds for every size.
//
// An unknown size is a code that no real size has. It stands in a Shape, or in a node's argument,
// like a number, so whatever only moves sizes around need not know of it.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

#include "graph/call.h"

namespace lull::graph {

class Size {
 public:
  Size(int64_t code) : code_(code) {}

  bool known() const { return code_ >= 0 || !IsUnknown(code_); }
  // The number itself if it is known.
  int64_t code() const { return code_; }

 private:
  static bool IsUnknown(int64_t code);

  int64_t code_;
};

// These throw ShapeError if they overflow.
Size operator+(Size a, Size b);
Size operator-(Size a, Size b);
Size operator*(Size a, Size b);
// Rounds down. Division by 0 gives 0.
Size operator/(Size a, Size b);
Size Min(Size a, Size b);
Size Max(Size a, Size b);
// a, or b where a is 1: half of the rule of broadcasting.
Size Stretch(Size a, Size b);

// For checks alone. Where a size is unknown these return true, and the trace then demands it.
bool RequireEqual(Size a, Size b);
bool RequireAtMost(Size a, Size b);

std::ostream& operator<<(std::ostream& out, Size size);

// While it lives, this thread may use unknown sizes. It notes how they follow from the free ones.
// An inner trace may move an outer one's sizes around, but computing with them is a ShapeError.
class SizeTrace {
 public:
  SizeTrace();
  SizeTrace(const SizeTrace&) = delete;
  SizeTrace& operator=(const SizeTrace&) = delete;
  ~SizeTrace();

  Size NewSize();

  // What each code stands for.
  class Solution {
   public:
    int64_t operator()(int64_t code) const;

   private:
    friend SizeTrace;
    int64_t first_code_ = 0;
    std::vector<int64_t> numbers_;
  };
  // Takes a number for each NewSize, in order. Throws ShapeError, with the op and the line, for the
  // first demand that they break.
  Solution Solve(std::span<const int64_t> free_sizes) const;

  // For the functions above.
  using Formula = int64_t (*)(int64_t, int64_t);
  Size Derive(Formula formula, Size a, Size b);
  void Demand(bool equal, Size a, Size b);
  bool Has(int64_t code) const;

 private:
  struct Term {
    Formula formula;  // Null for a free size.
    int64_t a, b;
  };
  struct Condition {
    bool equal;  // Or a <= b.
    int64_t a, b;
    Origin origin;
    std::string scope_path;
  };

  int64_t OwnCode(Size size) const;

  std::vector<Term> terms_;
  std::vector<Condition> conditions_;
  SizeTrace* outer_;
  int64_t first_code_;
};

}  // namespace lull::graph
