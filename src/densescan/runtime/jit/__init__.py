"""What kernels are written with: Numba's decorators and cache, vectors and machine instructions."""
