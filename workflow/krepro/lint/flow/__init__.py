"""Find the paths that a kernel can take, and propagate facts along them."""
