// Clocks, and the state of this process's threads.
#pragma once

#include <string>

namespace lull::bench {

double NowNs();
// The processor time that all threads but the caller have used.
double OtherThreadsCpuNs();
// Waits until the other threads sleep, since one runner's spinning workers would slow the next.
// Gives up after 50 ms.
void Settle();
// Google Benchmark's context lacks the model.
std::string ProcessorName();

}  // namespace lull::bench
