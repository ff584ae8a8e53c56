# The nodes' label is disktype.
apiVersion: apps/v1
kind: Deployment
metadata: {name: search}
spec:
  replicas: 2
  selector: {matchLabels: {app: search}}
  template:
    metadata: {labels: {app: search}}
    spec:
      nodeSelector: {disk-type: ssd}
      containers:
        - name: search
          image: example.com/search:8
          resources: {requests: {cpu: 250m, memory: 1Gi}}
