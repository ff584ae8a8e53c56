"""The scheduling cycle, queue, profiles and preemption."""
