"""Causes, fixes, capacity and safety checks, all found by trying them."""
