# A real Jupyter, and the other readers of what lull writes.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - ipykernel=7.4.0
  - nbclient=0.11.0
  - graphviz
  - tensorboard=2.20.0
  - pillow
  - scipy
