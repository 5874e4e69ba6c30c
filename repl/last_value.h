// The value that was echoed last, which the prompt calls _.
#pragma once

#include <cling/Interpreter/Value.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lull/tensor.h"

namespace lull::repl {

// Such as "lull::Tensor". Empty if the value is of no class, or refers to none.
std::string ClassOf(const cling::Value& value);

class LastValue {
 public:
  // Whether what a function gives to cling compiles. It runs none of that.
  using Trial = std::function<bool(const std::function<bool()>&)>;

  LastValue(cling::Interpreter& cling, Trial compiles)
      : cling_(cling), compiles_(std::move(compiles)) {}

  // Keeps a copy, since the value may refer to something that changes or ends.
  void Keep(const cling::Value& value);
  // Makes _ name that copy. It costs a compile, so it waits for a statement that needs it. A _ of
  // the user's own stays.
  void Declare();
  void Clear();

 private:
  // Declares a name for the type, which may have none that can be written.
  std::string NameOf(clang::QualType type);

  cling::Interpreter& cling_;
  Trial compiles_;
  Tensor tensor_;  // One object for all tensors, so that none outlives its turn.
  cling::Value other_;
  std::vector<std::unique_ptr<cling::Value>> named_;  // A function may still refer to an earlier _.
  enum class Kind : uint8_t { kNone, kTensor, kOther, kUncopyable } kind_ = Kind::kNone;
  bool is_declared_ = false;
  const void* declaration_ = nullptr;  // Of the last _ that was not the user's.
  int types_ = 0;
};

}  // namespace lull::repl
