"""The integrator, for any model of any size. It is written in the language of `compiler.llvm.language`."""
