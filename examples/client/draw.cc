// Plots a curve into a PNG file, and reads that file.
#include <filesystem>
#include <iostream>

#include "lull/media.h"
#include "lull/plot.h"

int main() {
  const lull::Tensor x = lull::linspace(0, 6, 100);
  plot(x, sin(x), {.title = "A wave"}).save("wave.png");
  std::cout << lull::load_image("wave.png").shape() << '\n';
  std::filesystem::remove("wave.png");
}
