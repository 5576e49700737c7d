# Written by `sealift lock`. Commit it; do not edit it.
version: 1
request:
  platforms:
  - linux/amd64
  operator: 1.18.0
  serving: newest
  ingress: kourier
  eventing: newest
  runtimeComponents: 1.6.2
  installsRuntimeComponents: true
serving:
  carried:
  - 1.18.0
  version: 1.18.0
eventing:
  carried:
  - 1.18.0
  version: 1.18.0
vendor:
  knative-crds.json: sha256:4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945
  knative-operator-1.18.0-b3b2733b.tgz: sha256:ceebe295aa4fc19e2e6a1784e186596f75ad710f3e653467c388e2f87b673752
  knative-operator-crds.json: sha256:f86fcf4893f8868c6a2c46e1cb38c165eff6f496dcb3162eef1a91b2b827649b
  runtime-component-crd.json: sha256:8a89fdfa4c86d72e1b793b5b48af0ea609fd3787b308d2c63185eeaf1dc4e36e
  runtime-component-operator.json: sha256:c2255d35f12bce22d238569a389b1fc03b8cda4d497667f7332611eee208b5cc
  runtime-component-rbac-watch-all.json: sha256:975b2715d21768bfd788d14f57cf7b2a9c988a460a11a8ea3ee0ed3737ae5792
  runtime-component-rbac-watch-another.json: sha256:43d5e1c55f836ac95f3419171e80c0f273d73297dd7976ce498cbf3bd499e949
images:
- pin:
    source: gcr.io/knative-releases/knative.dev/events:1
    upstream: sha256:f075aa128b6def9b5a7f1c443475d6b173fe3bd4730994798c0204948a418c59
    digest: sha256:74d1dc6757ad5fa6e7d83531b5586a0052d51453808ab962d4adb70aa8db9d89
    platforms:
    - linux/amd64
    blobs:
      sha256:493c9315a57031987203e44372d21edfc689e03e6daa2e8633b733f51ed2bb4f: 342
      sha256:74d1dc6757ad5fa6e7d83531b5586a0052d51453808ab962d4adb70aa8db9d89: 582
      sha256:af22509e1f715d866766ed96a475fc418755adef669461a80e861d6ebaf7420d: 10263
      sha256:d29420a3a6788654d61fbadc4d76751602157cd2891e59b071f470cd19cc707e: 40983
  uses:
  - step: eventing
    via: override
    key: events/events
- pin:
    source: gcr.io/knative-releases/knative.dev/kourier:1
    upstream: sha256:6ece97786b4ec4c0ddcb7e5266cda96af41863843327dd91404a5fa18d8d9cb4
    digest: sha256:aea910bead1ddd2e8d2e02f28e3051d5c83ec10218ea9bd0a31aad1b911aa190
    platforms:
    - linux/amd64
    blobs:
      sha256:28558b0930272f60d4fa0c7c59d00d5484d9d3766be315c91b530eee9da502d3: 343
      sha256:8f21d85fdd3c0358add817d53aa96ed4f68bafa8dba7bf3ff2f3703275d18ba5: 10263
      sha256:aea910bead1ddd2e8d2e02f28e3051d5c83ec10218ea9bd0a31aad1b911aa190: 582
      sha256:d29420a3a6788654d61fbadc4d76751602157cd2891e59b071f470cd19cc707e: 40983
  uses:
  - step: serving
    via: override
    key: kourier/kourier
- pin:
    source: gcr.io/knative-releases/knative.dev/operator/cmd/operator:v1.18.0
    upstream: sha256:bf4da747ce64e2df5f656b6b15d5a91167d1e113064a8dbf4c191c0d0ac230cc
    digest: sha256:4a1262d6212c3415daeff9c41db134a121818d7c63cbc92383d673b222d79884
    platforms:
    - linux/amd64
    blobs:
      sha256:252edf5e19672cfbd64a25ad79266afec81f27378c4529c84e1e40e674b7961c: 10263
      sha256:2fe45133ac5fd608a59b2e8ed52f2222b9267266ee6181cc6e9bd96d61d7fddf: 464
      sha256:4a1262d6212c3415daeff9c41db134a121818d7c63cbc92383d673b222d79884: 742
      sha256:69d0fdb2f73712a657d2138604325548bfd5073daae173834a86a398a3804454: 432
      sha256:d29420a3a6788654d61fbadc4d76751602157cd2891e59b071f470cd19cc707e: 40983
  uses:
  - step: operator
    via: value
    key: knative_operator.knative_operator
- pin:
    source: gcr.io/knative-releases/knative.dev/serving:1
    upstream: sha256:0a11be363d19b7da6efbdf82f05b4a9d130fc0b6b4b0a5dff129bcf1aff6edd6
    digest: sha256:64f68071d6257000e3d736a035b87a6db002b1cb5ddaade983a4171e5e61cf26
    platforms:
    - linux/amd64
    blobs:
      sha256:2b3d737ac435ca51522eebe4a0206b245b91563e37c6a46c8a37d91f90b98a10: 343
      sha256:64f68071d6257000e3d736a035b87a6db002b1cb5ddaade983a4171e5e61cf26: 582
      sha256:83cc3c8cfc98d94f85e5bbf844f831d2ea35ff75c2129450408dad69b49c687f: 10263
      sha256:d29420a3a6788654d61fbadc4d76751602157cd2891e59b071f470cd19cc707e: 40983
  uses:
  - step: serving
    via: override
    key: serving/serving
- pin:
    source: icr.io/appcafe/runtime-component-operator:1.6.2
    upstream: sha256:96741ea4501553444536132934241a6d25b164f36f28f06dd6ae9982cfbc8125
    digest: sha256:bc238763ba7c36ce327be2f85ff381f841754c325d02be2c3d3f7bdc27928bf8
    platforms:
    - linux/amd64
    blobs:
      sha256:1072bf769b828d9fb2a41bbc11e4b9e7f2eeb88603e7a79114ec2248cc06f7a2: 345
      sha256:4aa5fab6ddcc9178814a29850ca587c005d797650638a66d074a4b67547a1250: 10263
      sha256:bc238763ba7c36ce327be2f85ff381f841754c325d02be2c3d3f7bdc27928bf8: 582
      sha256:d29420a3a6788654d61fbadc4d76751602157cd2891e59b071f470cd19cc707e: 40983
  uses:
  - step: rco
    via: manifest
    key: Runtime Component Operator
- pin:
    source: quay.io/example/web:1
    upstream: sha256:789dd9c61d0b89c42c953dd258811145446f83f19bc3eb45df8099b86ffb3c99
    digest: sha256:77d1c0ba31f9e192483c221c2dc0b9ccfcecd9cb6d5d7c0c17e1e93404f00733
    platforms:
    - linux/amd64
    blobs:
      sha256:17e1433c3e811369f7d1dd78a2780f244d3d87f7e31cf36b3f1f7aedceb96c55: 244
      sha256:77d1c0ba31f9e192483c221c2dc0b9ccfcecd9cb6d5d7c0c17e1e93404f00733: 420
      sha256:d2743728685b1d3e69eb86002762aa256e462fceb66fc786692bb1c5bc675e3e: 10263
  uses:
  - step: workloads
    via: contents
    key: RuntimeComponent demo/web
