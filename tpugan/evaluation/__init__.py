"""`tpugan-eval`: scoring checkpoints and sets of pictures. Validation shares its parts."""
