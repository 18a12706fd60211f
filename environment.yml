# jaxsel with its tests and every benchmark peer: conda env create -f environment.yml
# adelie needs NumPy 1, and so an environment of its own: set ADELIE_PYTHON to its interpreter.
name: jaxsel
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - r-base=4.4
  - r-boomspikeslab
  - r-fastglm
  - r-glmnet>=5.0
  - r-jsonlite
  - r-leaps
  - r-logistf
  - r-mice
  - r-rfast
  - r-rjags
  - r-survival
  - pip:
      - -e .[dev,bench]
