// What a benchmark prints for the script that judges it: one JSON object of lists.
#pragma once

#include <chrono>
#include <iostream>
#include <map>
#include <string>
#include <vector>

namespace bench {

using Report = std::map<std::string, std::vector<double>>;

double milliseconds_of(const auto& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

inline void print_report(const Report& report) {
  std::cout.precision(9);
  const char* before_list = "{";
  for (const auto& [name, values] : report) {
    std::cout << before_list << '"' << name << "\": [";
    for (size_t i = 0; i < values.size(); ++i) std::cout << (i == 0 ? "" : ", ") << values[i];
    std::cout << ']';
    before_list = ",\n ";
  }
  std::cout << "}\n";
}

}  // namespace bench
