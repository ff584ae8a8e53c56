apiVersion: v1
kind: Pod
metadata:
  name: dredger
  labels:
    app: dredger
spec:
  containers:
    - name: main
      image: example.com/dredger:1
      resources:
        requests: {cpu: "6"}
  nodeName: node-1
