#include <list>
#include <string>
#include <vector>

#include "imperative/core/record.h"
#include "imperative/io/input_file.h"
#include "imperative/io/output_file.h"
#include "lull/io.h"

namespace lull::internal {

std::string read_file(const char* caller, const std::string& path, int64_t max_bytes,
                      Location location) {
  const Call call(caller, location);
  io::CheckPath(path);
  const io::InputFile file(path);
  if (file.size() > max_bytes)
    io::Reject(io::NameFile(path), "has ", file.size(), " bytes, but the limit is ", max_bytes);
  return io::ReadText(file.From(0), file.size());
}

void write_files(const char* caller, const std::vector<NewFile>& files, Location location) {
  const Call call(caller, location);
  std::list<io::OutputFile> drafts;
  for (const auto& [path, pieces] : files) {
    io::CheckPath(path);
    io::OutputFile& draft = drafts.emplace_back(path);
    for (const std::string_view piece : pieces) draft.Write(piece);
    if (files.size() > 1) draft.Sync();
  }
  for (io::OutputFile& draft : drafts) draft.Commit();
}

}  // namespace lull::internal
