// Runs the cases as one rank of a job under mpirun, or alone.
#include "gtest/gtest.h"
#include "lull/mpi.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  lull::distributed::init({.timeout_seconds = 60});
  return RUN_ALL_TESTS();
}
