#include "tests/cuda/simulator/host_compiler.h"

#include <dlfcn.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/cuda/simulator/cache.h"
#include "tests/cuda/simulator/image.h"
#include "tests/cuda/simulator/rules.h"

#define QUOTED(...) #__VA_ARGS__
#define TEXT_OF(macro) QUOTED(macro)

namespace lull::simulator {
namespace {

namespace fs = std::filesystem;

// Optimizing takes about as long as it then saves on this many.
constexpr int64_t kManyBlocks = 1500;

// What CUDA adds to C++. It includes nothing, which would take longer to parse than a kernel.
constexpr std::string_view kShim = "namespace simulator {" TEXT_OF(LULL_SIMULATOR_INTERFACE) R"(
static const Host* host;
template <class T> T Shuffle(int site, unsigned mask, T value, int lane) {
  static_assert(sizeof(T) <= 8);
  union { unsigned long bits; T value; } both = {0};
  both.value = value;
  both.bits = host->shuffle(site, mask, both.bits, lane);
  return both.value;
}
template <class P> P ParameterOf(void (*)(P));
}
#define __global__ static
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define threadIdx simulator::host->thread
#define blockIdx simulator::host->block
#define blockDim simulator::host->block_size
#define gridDim simulator::host->grid_size
#define __syncthreads() simulator::host->barrier(__COUNTER__)
#define __shfl_xor_sync(mask, value, bits) \
  simulator::Shuffle(__COUNTER__, mask, value, (threadIdx.x & 31) ^ (bits))
inline unsigned long long atomicMin(unsigned long long* at, unsigned long long x) {
  const unsigned long long old = *at;
  if (x < old) *at = x;
  return old;
}
#define ONE(name) double name(double); float name##f(float);
#define TWO(name) double name(double, double); float name##f(float, float);
extern "C" {
ONE(exp) ONE(exp2) ONE(expm1) ONE(log) ONE(log2) ONE(log1p) ONE(asin)
ONE(acos) ONE(atan) ONE(sinh) ONE(cosh) ONE(tanh) ONE(erf) ONE(sqrt) ONE(rint) ONE(round) ONE(floor)
ONE(ceil) ONE(erfc) ONE(fabs) TWO(atan2) TWO(pow) TWO(fmod) TWO(copysign) TWO(fmax) TWO(fmin)
double fma(double, double, double);
float fmaf(float, float, float);
long double sinl(long double), cosl(long double), tanl(long double);
float sinf(float), cosf(float), tanf(float);
}
// The host's own f64 forms miss CUDA's bound of 2 ulp at some huge angles.
static inline double sin(double x) { return sinl(x); }
static inline double cos(double x) { return cosl(x); }
static inline double tan(double x) { return tanl(x); }
)";

// A misaligned access traps.
constexpr const char* kOptions[] = {"-xc++",
                                    "-std=c++17",
                                    "-w",
                                    "-pipe",
                                    "-shared",
                                    "-fPIC",
                                    "-nostdlib",
                                    "-nostdinc",
                                    "-fvisibility=hidden",
                                    "-ffp-contract=off",
                                    "-fno-exceptions",
                                    "-fno-asynchronous-unwind-tables",
                                    "-fno-use-linker-plugin",
                                    "-fno-gnu-unique",
                                    "-fsanitize=alignment",
                                    "-fsanitize-trap=alignment",
                                    "-Wl,-s,-z,noseparate-code,-z,norelro"};

auto& expected = *new std::set<HostKernel*>;

bool WantsOptimizing(const HostKernel& kernel) { return kernel.blocks >= kManyBlocks; }

// Replaces each statement that starts with `start` by what `rewrite` makes of the rest of it.
template <class Rewrite>
void RewriteStatements(std::string& source, std::string_view start, const Rewrite& rewrite) {
  for (size_t at = 0; (at = source.find(start, at)) != std::string::npos; ++at) {
    const size_t first = at + start.size(), end = source.find(';', first);
    source.replace(at, end - at, rewrite(source.substr(first, end - first)));
  }
}

// Each variable stays, only to give its type and a key.
std::string SharedOnHost(const std::string& declaration) {
  const size_t first = declaration.rfind(' ', declaration.find('[')) + 1;
  std::ostringstream text;
  std::istringstream variables(declaration.substr(first));
  for (std::string variable; std::getline(variables >> std::ws, variable, ',');) {
    const std::string name = variable.substr(0, variable.find('[')), key = name + "_key";
    text << "static " << declaration.substr(0, first) << key << variable.substr(name.size())
         << "; auto& " << name << " = *(decltype(" << key << ")*)simulator::host->shared(&" << key
         << ", sizeof " << key << ");";
  }
  return text.str();
}

void ReplaceConversion(std::string& source, std::string_view instruction, const char* function) {
  const std::string start = "asm(\"" + std::string(instruction) + " %0, %1;\"";
  RewriteStatements(source, start, [&](const std::string& operands) {
    const auto inside = [&](size_t open) {
      return operands.substr(open + 1, operands.find(')', open) - open - 1);
    };
    return inside(operands.find('(')) + " = simulator::host->" + function + "(" +
           inside(operands.rfind('(')) + ")";
  });
}

// It defines a Code named `id`.
std::string HostSource(const HostKernel& kernel, const std::string& id) {
  std::string source = InNamespace(id + "_", kernel.source);
  ReplaceConversion(source, "cvt.f32.f16", "widen");
  ReplaceConversion(source, "cvt.rn.f16.f32", "narrow");
  RewriteStatements(source, R"(asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};")",
                    [](const std::string&) {
                      return "*(Pack<u32, 4>*)to = {{words[0], words[1], words[2], words[3]}}";
                    });
  RewriteStatements(source, "__shared__ ", SharedOnHost);
  const std::string function = id + "_::" + kernel.name;
  const std::string type = "decltype(simulator::ParameterOf(" + function + "))";
  return source + "extern \"C\" [[gnu::visibility(\"default\")]] const simulator::Code " + id +
         " = {\"" + kernel.name + "\", &simulator::host, sizeof(" + type +
         "), [](const void* p) { " + function + "(*(const " + type + "*)p); }};\n";
}

std::string IdOf(const HostKernel& kernel) {
  static const std::string& setup = *new std::string([] {
    std::string text = BuildPrefix().filename().string().append(kShim);
    for (const char* option : kOptions) text += option;
    return HashOf(text);
  }());
  return HashOf(setup + (WantsOptimizing(kernel) ? "1" : "0") + HostSource(kernel, "id"));
}

// Each kernel's name in the cache is a link to the one library.
void Compile(const std::map<std::string, const HostKernel*>& kernels, bool optimize) {
  if (kernels.empty()) return;
  const fs::path source = DraftPath(), library = DraftPath();
  {
    std::ofstream file(source);
    file << kShim;
    for (const auto& [id, kernel] : kernels) file << HostSource(*kernel, id);
  }
  std::vector<std::string> command = {BuildPrefix() / "bin/x86_64-conda-linux-gnu-g++"};
  command.insert(command.end(), std::begin(kOptions), std::end(kOptions));
  command.insert(command.end(), {optimize ? "-O1" : "-O0", source, "-o", library});
  Require(RunProgram(command), "the host's compiler refuses ", source);
  for (const auto& [id, kernel] : kernels) {
    std::error_code another_was_first;
    fs::create_hard_link(library, CachePath(id + ".so"), another_was_first);
  }
  fs::remove(source);
  fs::remove(library);
}

void LoadExpected() {
  std::vector<std::pair<HostKernel*, std::string>> ids;
  std::map<std::string, const HostKernel*> missing[2];
  for (HostKernel* kernel : std::exchange(expected, {})) {
    const std::string& id = ids.emplace_back(kernel, IdOf(*kernel)).second;
    kernel->optimized = WantsOptimizing(*kernel);
    if (!fs::exists(CachePath(id + ".so"))) missing[kernel->optimized ? 1 : 0][id] = kernel;
  }
  Compile(missing[0], /*optimize=*/false);
  Compile(missing[1], /*optimize=*/true);
  for (const auto& [kernel, id] : ids) {
    void* const library = dlopen(CachePath(id + ".so").c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) Fail(dlerror());
    kernel->code = static_cast<const Code*>(dlsym(library, id.c_str()));
    if (kernel->code == nullptr) Fail(dlerror());
  }
}

}  // namespace

void Expect(HostKernel& kernel, int64_t blocks) {
  kernel.blocks += blocks;
  if (kernel.code == nullptr || kernel.optimized != WantsOptimizing(kernel))
    expected.insert(&kernel);
}

const Code& CodeOf(HostKernel& kernel) {
  if (expected.contains(&kernel)) LoadExpected();
  return *kernel.code;
}

}  // namespace lull::simulator
