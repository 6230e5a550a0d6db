# conda env create -f environment.yml, from the checkout. For CUDA, replace pytorch-cpu with pytorch-gpu.
name: cardiotwin
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pytorch-cpu>=2.9.1
  - pip
  - pip:
      - .
