# MPICH, which only //:mpi and //:mpirun install.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - mpich=5.0.2=h*
