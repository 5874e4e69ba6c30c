#pragma once

namespace lull::scheduler {

// Throws std::runtime_error if the process has loaded an older TBB than the one that lull was
// compiled with. It must come before any other call into TBB, which might not find its function.
void CheckTbbVersion();

}  // namespace lull::scheduler
