"""Support vector machines: kernels, training and scoring."""
