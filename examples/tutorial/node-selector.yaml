apiVersion: v1
kind: Pod
metadata:
  name: ledger
  labels:
    app: ledger
spec:
  containers:
    - name: main
      image: example.com/ledger:1
  nodeSelector:
    disk: nvme
