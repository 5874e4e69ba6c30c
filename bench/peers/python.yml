channels:
  - conda-forge
  - nodefaults
dependencies:
  - jax=0.10
  - jaxlib=0.10.*=cpu*
  - mlx=0.31
