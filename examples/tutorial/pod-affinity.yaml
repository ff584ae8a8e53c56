apiVersion: v1
kind: Pod
metadata:
  name: audit
  labels:
    app: audit
spec:
  containers:
    - name: main
      image: example.com/audit:1
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - labelSelector: {matchLabels: {app: ledger}}
          topologyKey: topology.kubernetes.io/zone
