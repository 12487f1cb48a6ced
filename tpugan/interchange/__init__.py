"""Other tools' formats, in and out. All that comes in becomes a run, and all that goes out is made from one."""
