"""The descheduler: policy, strategies and the move planner."""
