"""Kubernetes objects as typed structs: quantities, selectors, defaulting and validation."""
