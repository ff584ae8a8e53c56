apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
spec:
  replicas: 4
  selector:
    matchLabels:
      app: reports
  template:
    metadata:
      labels:
        app: reports
    spec:
      containers:
        - name: main
          image: example.com/reports:1
          resources:
            requests: {cpu: "1"}
