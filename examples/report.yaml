# A pod that asks for more CPU than a node of 4 CPUs has.
apiVersion: v1
kind: Pod
metadata:
  name: report
spec:
  containers:
    - name: report
      image: python:3.13
      resources:
        requests: {cpu: "5", memory: 2Gi}
