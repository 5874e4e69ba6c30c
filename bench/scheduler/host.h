// Clocks, and the state of this process's threads.
#pragma once

#include <string>
#include <vector>

namespace lull::bench {

double NowNs();
// The processor time that all threads but the caller have used.
double OtherThreadsCpuNs();
// Waits until the other threads sleep, since one runner's spinning workers would slow the next.
// Gives up after 50 ms.
void Settle();
std::string ProcessorName();

// Of one or more samples.
double Quantile(std::vector<double> samples, double share);
inline double Median(const std::vector<double>& samples) { return Quantile(samples, 0.5); }

}  // namespace lull::bench
