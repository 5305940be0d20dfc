# Made from requirements.txt by `make envs/saraug.yaml`.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - pip:
      - filelock==4.7.0
      - finufft==2.6.0
      - jinja2==3.1.6
      - matplotlib==3.11.2
      - numba==0.68.1
      - numpy==2.4.6
      - pandas==3.1.2
      - pillow==13.0.0
      - pydantic==2.14.4
      - pygments==2.21.1
      - pyyaml==6.0.5
      - safetensors==0.8.0
      - sarkit==1.8.1
      - scikit-learn==1.9.1
      - scipy==1.17.1
      - torch==2.13.0
      - xarray==2026.9.0
      - zarr==3.1.6
