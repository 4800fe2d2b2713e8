#include <device.h>

// y += a * x
KERNEL(THREADS) saxpy(const float *x, float *y, float a, unsigned n) {
  unsigned index = global_index(THREADS);
  if (index < n) y[index] += a * x[index];
}
