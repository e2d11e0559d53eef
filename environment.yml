name: emonb
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - cvxpy>=1.8
  - hmmlearn>=0.3.3
  - jupyter-book>=1.0.4,<2
  - jupyterlab>=4.6
  - jupytext>=1.19
  - librosa>=1.0
  - matplotlib-base>=3.11
  - numba>=0.65
  - numpy>=2.4
  - papermill>=2.7
  - scikit-learn>=1.9
  - scipy>=1.18
  - pip:
      - --editable .
