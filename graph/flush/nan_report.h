// The message for a NaN or an infinity that DebugMode has found.
#pragma once

#include <string>

#include "graph/flush/capture.h"
#include "graph/passes/passes.h"

namespace lull::graph {

// It runs part of `program` again, for the op's inputs. That is the capture's, less what has
// failed.
std::string DescribeNan(const Capture& capture, Program program, const NanReport& report);

}  // namespace lull::graph
