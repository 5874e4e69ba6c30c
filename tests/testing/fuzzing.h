// Damaged input must give one of lull's errors, within a cap on memory, and never a crash.
//
// LULL_TEST_SECONDS=N goes on for that long with each reader. LULL_TEST_SEED=N takes other inputs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {

using Strings = std::vector<std::string>;

// Reads the seeds with a few edits each, some of which put in the words.
void Fuzz(Strings seeds, const Strings& words, const std::function<void(const std::string&)>& read);

class Fuzzing : public FileTest {
 protected:
  // Returns its path.
  std::string File(const std::string& bytes, const std::string& name = "x") const;

 private:
  ScopedConfig scoped_{{.memory_limit = 64 << 20}};
};

}  // namespace lull::test
