name: sealift
description: Knative and its workloads, in an air-gapped cluster
runtime:
  name: python
  options:
    virtualenv: .venv
