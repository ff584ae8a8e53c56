apiVersion: v1
kind: Pod
metadata:
  name: forecast
  labels:
    app: forecast
spec:
  containers:
    - name: main
      image: example.com/forecast:1
      resources:
        requests: {cpu: "3"}
  nodeSelector:
    disk: nvme
