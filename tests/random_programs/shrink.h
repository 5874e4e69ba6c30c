// Makes a random program that fails short enough to read.
#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include "lull/lull.h"
#include "tests/testing/testing.h"

namespace lull::test {

// Takes out statements, many and then single ones, for as long as run(script) still gives a
// failure.
template <class Script, class Run>
std::string Shrunk(Script script, std::string failure, const Run& run) {
  const size_t whole = script.statements.size();
  for (size_t span = whole, before = 0; span > 1 || before != script.statements.size();) {
    span = (span + 1) / 2;
    before = script.statements.size();
    for (size_t at = 0; span > 0 && at + span <= script.statements.size();) {
      Script shorter = script;
      const auto first = shorter.statements.begin() + static_cast<ptrdiff_t>(at);
      shorter.statements.erase(first, first + static_cast<ptrdiff_t>(span));
      clear_caches();
      if (std::string still = run(shorter); !still.empty()) {
        script = std::move(shorter);
        failure = std::move(still);
      } else {
        at += span;
      }
    }
  }
  return Describe("shrunk from", whole, "to", script.statements.size(), "statements,", failure);
}

}  // namespace lull::test
