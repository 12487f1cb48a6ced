"""`tpugan-train`: the plan, the loop, validation, progress and stopping."""
