// Sizes that may be unknown while a body is traced. Inference rules and composites do their
// arithmetic with these, so one trace holds for every size.
//
// An unknown size is a code that no real size has. It stands in a Shape, or in a node's argument,
// like a number, so whatever only moves sizes around need not know of it.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "graph/base/call.h"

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

enum class Formula : uint8_t {
  kFree,
  kSum,
  kDifference,
  kProduct,
  kQuotient,
  kMin,
  kMax,
  kStretch
};
// Throws ShapeError if it overflows.
int64_t Evaluate(Formula formula, int64_t a, int64_t b);

// How a trace's sizes follow from its free ones, and what it demands of them. See SizeSolver.
struct SizeRules {
  struct Term {
    Formula formula;
    int64_t a, b;
  };
  struct Condition {
    bool equal;  // Whether it demands a == b, rather than a <= b.
    int64_t a, b;
    Origin origin;
    std::string scope_path;
  };

  bool Has(int64_t code) const {
    return code >= first_code && code < first_code + std::ssize(terms);
  }

  int64_t first_code = 0;  // The first term's code.
  std::vector<Term> terms;
  std::vector<Condition> conditions;
};

// While it lives, this thread may use unknown sizes. An inner trace may move an outer one's sizes
// around, but computing with them is a ShapeError.
class SizeTrace {
 public:
  SizeTrace();
  SizeTrace(const SizeTrace&) = delete;
  SizeTrace& operator=(const SizeTrace&) = delete;
  ~SizeTrace();

  // The innermost, or null.
  static SizeTrace* Current() { return current_; }
  // Says that the user's code has asked for an unknown size, or a value.
  static void NotePeek();

  Size NewSize();
  const SizeRules& rules() const { return rules_; }
  bool peeked() const { return peeked_; }

  // A Spec names no device, so a trace goes on where they differ. A call then finds out.
  void NoteMixedDevices() { mixes_devices_ = true; }
  bool mixes_devices() const { return mixes_devices_; }

  // For the functions above.
  Size Derive(Formula formula, Size a, Size b);
  void Demand(bool equal, Size a, Size b);
  bool Has(int64_t code) const;

 private:
  int64_t OwnCode(Size size) const;

  static inline constinit thread_local SizeTrace* current_ = nullptr;

  SizeTrace* outer_;
  SizeRules rules_;
  std::map<std::tuple<Formula, int64_t, int64_t>, int64_t>
      codes_;  // For each term that is not free.
  bool peeked_ = false, mixes_devices_ = false;
};

}  // namespace lull::graph
