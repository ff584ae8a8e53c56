apiVersion: v1
kind: Pod
metadata:
  name: tides
  labels:
    app: tides
spec:
  containers:
    - name: main
      image: example.com/tides:1
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: topology.kubernetes.io/zone, operator: In, values: [zone-a, zone-b]}
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 50
          preference:
            matchExpressions:
              - {key: disk, operator: Exists}
