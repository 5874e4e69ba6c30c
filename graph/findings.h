// The message for a NaN or an infinity that a Watch has found.
#pragma once

#include <string>

#include "graph/capture.h"
#include "graph/passes/passes.h"

namespace lull::graph {

// It runs part of `program` again, for the op's inputs. That is the capture's, less what has
// failed.
std::string DescribeFinding(const Capture& capture, Program program, const Finding& finding);

}  // namespace lull::graph
