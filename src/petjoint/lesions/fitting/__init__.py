"""Each lesion's boundary and uptake, fitted to the measured voxels."""
