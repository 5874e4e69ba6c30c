// Times load_table of a file, and save_table of what it holds.
// Usage: tables FILE COPY
#include <iostream>

#include "bench/report.h"
#include "lull/lull.h"

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: tables FILE COPY\n";
    return 2;
  }
  lull::Table table;
  bench::Report report;
  report["load"] = {bench::milliseconds_of([&] { table = lull::load_table(argv[1]); })};
  report["save"] = {bench::milliseconds_of([&] { lull::save_table(argv[2], table); })};
  report["sum"] = {sum(table.values).item<double>()};
  bench::print_report(report);
}
