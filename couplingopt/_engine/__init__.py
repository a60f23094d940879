"""Each rule beside its kernels, and the solvers: arrays in, arrays out."""
