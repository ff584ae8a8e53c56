"""kube-controller-manager's controllers, as far as they decide which pods exist and where they may stay."""
