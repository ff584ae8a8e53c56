"""Admission, controllers, kubelets, the virtual clock and the stored cluster."""
