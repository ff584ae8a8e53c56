apiVersion: v1
kind: Pod
metadata:
  name: payments
  labels:
    app: payments
spec:
  containers:
    - name: main
      image: example.com/payments:1
      resources:
        requests: {cpu: "2"}
  priorityClassName: urgent
