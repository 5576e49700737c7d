knative:
  version: "1.23.0"
  serving: false
  operator:
    multicluster:
      providers:  # keep those that your ClusterProfiles name
        - name: open-cluster-management
          image: quay.io/open-cluster-management/cp-creds:latest
          command: /cp-creds
          args: [--managed-serviceaccount=knative-operator]
        - name: secretreader
          image: registry.k8s.io/cluster-inventory-api/secretreader:v0.1.3
          command: /bin/secretreader-plugin
