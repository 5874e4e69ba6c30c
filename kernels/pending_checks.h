// The answer to a run's checks, which a GPU gives some time after the run has been enqueued.
#pragma once

#include <vector>

#include "kernels/ir/kernel.h"
#include "kernels/memory/buffer.h"

namespace lull::kernels {

// Any thread may use it.
class PendingChecks {
 public:
  // Unless it is clean, the run's outputs are worthless, and it has overwritten no input.
  struct Answer {
    std::vector<CheckFailure> failed_checks;
    bool skipped = false;  // Because the run that it counted on was not clean.

    bool clean() const { return failed_checks.empty() && !skipped; }
  };

  virtual ~PendingChecks() = default;
  virtual DeviceIndex gpu() const = 0;
  virtual bool ready() const = 0;
  virtual Answer Wait() const = 0;
};

}  // namespace lull::kernels
