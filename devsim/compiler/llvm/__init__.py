"""Machine code for the accurate solver, straight through LLVM: for one device, or for several in vector lanes."""
