"""One module for each kube-scheduler plugin."""
