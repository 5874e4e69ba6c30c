// Prints the milliseconds of reading and writing the files in a folder, as JSON. Each is the best
// of several runs. bench/peers/media.py makes the files, and does the same with other libraries.
#include "lull/media.h"

#include <algorithm>
#include <functional>
#include <iostream>
#include <string>

#include "bench/report.h"
#include "lull/plot.h"

int main(int argc, char** argv) {
  using namespace lull;  // NOLINT(google-build-using-namespace)
  if (argc != 2) return 2;
  const std::string folder = std::string(argv[1]) + "/";
  bench::Report report;
  const auto time = [&](const std::string& name, const std::function<void()>& job) {
    double best = 1e9;
    for (int run = 0; run < 3; ++run) best = std::min(best, bench::milliseconds_of(job));
    report[name] = {best};
  };
  for (const std::string size : {"small", "large"}) {
    const std::string stem = folder + size;
    for (const std::string format : {".png", ".jpg"}) {
      const Tensor image = load_image(stem + format);
      time("load " + size + format, [&] { eval(load_image(stem + format)); });
      time("save " + size + format, [&] { save_image(folder + "copy" + format, image); });
    }
    time("load " + size + ".wav", [&] { eval(load_audio(stem + ".wav").samples); });
    const Tensor x = load_array(stem + ".npy");
    time("plot " + size, [&] { plot(cumsum(x[0], 0)).save(folder + "plot.png"); });
    time("scatter " + size, [&] { scatter(x[0], x[1]).save(folder + "plot.png"); });
    time("hist " + size, [&] { hist(x).save(folder + "plot.png"); });
    Batches batches({x[0], x[1]}, {.batch_size = 128});
    time("1,000 batches " + size, [&] {
      for (int i = 0; i < 1000; ++i) eval(batches.next());
    });
  }
  bench::print_report(report);
}
