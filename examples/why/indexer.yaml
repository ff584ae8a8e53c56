# The cluster has the cpu for this, but not in one place. The init container sets the request.
apiVersion: apps/v1
kind: Deployment
metadata: {name: indexer}
spec:
  selector: {matchLabels: {app: indexer}}
  template:
    metadata: {labels: {app: indexer}}
    spec:
      initContainers:
        - name: warm-up
          image: example.com/indexer:1
          resources: {requests: {cpu: 2}}
      containers:
        - name: indexer
          image: example.com/indexer:1
          resources: {requests: {cpu: 500m, memory: 1Gi}}
