// GELU followed by RMS normalisation, with one workgroup for each row.
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#include <cstdint>
#include <type_traits>

namespace ops {

__device__ inline float gelu(float x) { return 0.5f * x * (1.0f + erff(x * float(M_SQRT1_2))); }

// Returns the sum of `value` over the workgroup, in every thread.
template <int THREADS> __device__ float workgroup_sum(float value) {
  __shared__ float wave_sums[THREADS / 32];
  for (int distance = warpSize / 2; distance > 0; distance /= 2) value += __shfl_xor(value, distance);
  if (threadIdx.x % warpSize == 0) wave_sums[threadIdx.x / warpSize] = value;
  __syncthreads();
  float sum = 0;
  for (int wave = 0; wave < THREADS / warpSize; wave++) sum += wave_sums[wave];
  return sum;
}

template <typename T, int THREADS>
__global__ void __launch_bounds__(THREADS) gelu_norm(const T *x, T *y, std::int32_t columns, float epsilon) {
  static_assert(std::is_same_v<T, __half> || std::is_same_v<T, __hip_bfloat16>);
  const std::int64_t start = std::int64_t(blockIdx.x) * columns;

  float squares = 0;
  for (int column = threadIdx.x; column < columns; column += THREADS) {
    float value = gelu(float(x[start + column]));
    squares += value * value;
  }
  float scale = rsqrtf(workgroup_sum<THREADS>(squares) / columns + epsilon);
  for (int column = threadIdx.x; column < columns; column += THREADS)
    y[start + column] = T(gelu(float(x[start + column])) * scale);
}

}  // namespace ops
