# The references for the pretrained models of examples/. timm needs torchvision, which conda-forge
# has not built for a later PyTorch.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.13.*=cpu*
  - transformers=5.17
  - timm=1.0.27
  - pillow=12.3
