// lull: tensors that are recorded now and computed when read. This is the one header to include.
#pragma once

#if __cplusplus < 202002L
#error "lull needs C++20: compile with -std=c++20."
#endif

#include "lull/arrange.h"       // IWYU pragma: export
#include "lull/attention.h"     // IWYU pragma: export
#include "lull/contexts.h"      // IWYU pragma: export
#include "lull/control_flow.h"  // IWYU pragma: export
#include "lull/convolution.h"   // IWYU pragma: export
#include "lull/creation.h"      // IWYU pragma: export
#include "lull/custom.h"        // IWYU pragma: export
#include "lull/data.h"          // IWYU pragma: export
#include "lull/distributed.h"
#include "lull/distributions.h"  // IWYU pragma: export
#include "lull/echo.h"           // IWYU pragma: export
#include "lull/elementwise.h"    // IWYU pragma: export
#include "lull/errors.h"         // IWYU pragma: export
#include "lull/fft.h"            // IWYU pragma: export
#include "lull/functional.h"     // IWYU pragma: export
#include "lull/gradients.h"      // IWYU pragma: export
#include "lull/inspect.h"        // IWYU pragma: export
#include "lull/interop.h"        // IWYU pragma: export
#include "lull/io.h"             // IWYU pragma: export
#include "lull/linalg.h"         // IWYU pragma: export
#include "lull/nn.h"             // IWYU pragma: export
#include "lull/optim.h"          // IWYU pragma: export
#include "lull/progress.h"       // IWYU pragma: export
#include "lull/quantize.h"       // IWYU pragma: export
#include "lull/reductions.h"     // IWYU pragma: export
#include "lull/resampling.h"     // IWYU pragma: export
#include "lull/runtime.h"        // IWYU pragma: export
#include "lull/solvers.h"        // IWYU pragma: export
#include "lull/sorting.h"        // IWYU pragma: export
#include "lull/sparse.h"         // IWYU pragma: export
#include "lull/special.h"        // IWYU pragma: export
#include "lull/statistics.h"     // IWYU pragma: export
#include "lull/subgraph.h"       // IWYU pragma: export
#include "lull/tensor.h"         // IWYU pragma: export
#include "lull/transforms.h"     // IWYU pragma: export
#include "lull/types.h"          // IWYU pragma: export
