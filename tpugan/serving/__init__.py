"""`tpugan.load` and `tpugan-export`: a checkpoint as plain functions, with no engine."""
