#include "graph/program/after_pass.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <system_error>

#include "absl/strings/str_format.h"
#include "graph/base/settings.h"
#include "graph/program/print.h"

namespace lull::graph {
namespace {

void Dump(const std::filesystem::path& folder, const char* pass, const std::string& text) {
  static constinit std::atomic<int64_t> count = 0;
  // The ranks of a job may share the folder.
  const std::filesystem::path path =
      folder / absl::StrFormat("%d-%06d-%s.txt", getpid(), count++, pass);
  std::error_code unused;  // Opening the file tells more.
  std::filesystem::create_directories(folder, unused);
  if (!(std::ofstream(path) << text << std::flush))
    Fail<FileError>("LULL_DUMP: cannot write ", path.string(), ": ", std::strerror(errno));
}

}  // namespace

void AfterPass(const char* pass, Phase phase, const Program& program,
               absl::FunctionRef<std::string()> notes, absl::FunctionRef<std::string()> problems) {
  const auto& [dump_folder, verifies] = CurrentDiagnostics();
  if (!dump_folder.empty()) Dump(dump_folder, pass, Print(program) + notes());
  if (!verifies) return;
  if (const std::string problem = Verify(program, phase) + problems(); !problem.empty())
    throw std::logic_error(Text("a fault of lull's: after ", pass, ", ", problem));
}

}  // namespace lull::graph
