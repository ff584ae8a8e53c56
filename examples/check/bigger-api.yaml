# The next release of the api in shop.yaml asks for much more CPU.
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: main
          image: registry.example/api:2
          resources:
            requests: {cpu: 2500m, memory: 1Gi}
