// What OpenBLAS's archive needs of the program that links it.
#include <algorithm>
#include <cstddef>
#include <cstdlib>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

// It asks this as it loads, and would otherwise start a thread for each core.
int __wrap_openblas_num_threads_env() { return 1; }

// With one thread it never calls these. Their 12 KB of thread locals would make dlopen refuse lull.
void __wrap_sgemv_thread_n() { std::abort(); }
void __wrap_dgemv_thread_n() { std::abort(); }

// Fortran's `//`, with which LAPACK joins the letters of options. It is all that is used of a
// run-time library of 11 MB.
void _gfortran_concat_string(size_t size, char* out, size_t first_size, const char* first,
                             size_t second_size, const char* second) {
  std::fill_n(out, size, ' ');
  first_size = std::min(first_size, size);
  std::copy_n(second, std::min(second_size, size - first_size),
              std::copy_n(first, first_size, out));
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
