// Spare heap memory. A small allocation that fails spends it rather than throw, so that a write, a
// destructor or a commit can finish. The next plan then throws, before it changes anything.
#pragma once

namespace lull::kernels {

// Returns whether there was any to give back to the system.
bool SpendReserve() noexcept;

// Takes it again if it is spent. Throws MemoryError.
void RequireReserve();

}  // namespace lull::kernels
