"""A Kubernetes pod scheduler, simulator and descheduler."""
