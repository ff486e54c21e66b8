"""Source weights from how the sources of each stream have lately agreed.

Each frame is tallied without regard to the weights, so a whole batch is tallied, then weighed in
order, then fused, in one kernel call each.
"""
