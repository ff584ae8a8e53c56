apiVersion: v1
kind: Pod
metadata:
  name: router
  labels:
    app: router
spec:
  containers:
    - name: main
      image: example.com/router:1
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: gigabits, operator: Gt, values: ["10"]}
