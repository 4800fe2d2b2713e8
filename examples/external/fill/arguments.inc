// Offsets in the kernel's argument segment.
.set ADDRESS_D, 0
.set BETA, 16
