"""`tpugan-check`: diagnoses of the traced steps, and the TPU compiler."""
