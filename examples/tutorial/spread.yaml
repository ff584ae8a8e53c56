apiVersion: apps/v1
kind: Deployment
metadata:
  name: tickets
spec:
  replicas: 6
  selector:
    matchLabels:
      app: tickets
  template:
    metadata:
      labels:
        app: tickets
    spec:
      containers:
        - name: main
          image: example.com/tickets:1
      topologySpreadConstraints:
        - labelSelector: {matchLabels: {app: tickets}}
          topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
