"""`tpugan-sample`: folders of pictures, sheets, walks and roll-outs."""
