// Everyday CUDA kernels. nvcc_kernels.ptx is `nvcc -arch=sm_90 -ptx -lineinfo` of this, less comments and folder names.
#include <cooperative_groups.h>
#include <cuda_fp16.h>

__device__ float block_sum(float v) {
  __shared__ float partial[32];
  for (int step = 16; step; step /= 2) v += __shfl_xor_sync(~0u, v, step);
  __syncthreads();
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = v;
  __syncthreads();
  v = threadIdx.x % 32 < blockDim.x / 32 ? partial[threadIdx.x % 32] : 0.f;
  for (int step = 16; step; step /= 2) v += __shfl_down_sync(~0u, v, step);
  return __shfl_sync(~0u, v, 0);
}

extern "C" __global__ void layer_norm(const __half* __restrict__ x, __half* y, int n) {
  x += blockIdx.x * n, y += blockIdx.x * n;
  float sum = 0, squares = 0;
#pragma unroll 1
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    float v = x[i];
    sum += v, squares += v * v;
  }
  float mean = block_sum(sum) / n, scale = rsqrtf(block_sum(squares) / n - mean * mean + 1e-5f);
#pragma unroll 1
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = (float(x[i]) - mean) * scale;
}

extern "C" __global__ void histogram(const unsigned char* x, int* bins, int n) {
  extern __shared__ int own[];
  own[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll 1
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    atomicAdd(&own[x[i] % blockDim.x], 1);
  if (__syncthreads_or(threadIdx.x == 3)) atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

__constant__ int weights[4] = {1, 10, 100, 1000};

__device__ __noinline__ int weighted_smallest(int* values, int count) {
#pragma unroll 1
  for (int i = 1; i < count; i++)
#pragma unroll 1
    for (int j = i; j && values[j] < values[j - 1]; j--) {
      int moved = values[j];
      values[j] = values[j - 1], values[j - 1] = moved;
    }
  return values[0] * weights[count % 4];
}

extern "C" __global__ void local_sort(const int* x, int* y) {
  int values[8], count = 1 + threadIdx.x % 8;
  for (int i = 0; i < 8; i++) values[i] = x[threadIdx.x * 8 + i];
  y[threadIdx.x] = weighted_smallest(values, count);
}

extern "C" __global__ void library_math(const double* x, double* wide, float* narrow) {
  double v = x[threadIdx.x];
  wide[threadIdx.x] = sin(v) + exp(-fabs(v));
  narrow[threadIdx.x] = erff(v) + logf(1 + fabsf(v)) + cosf(v);
}

extern "C" __global__ void __cluster_dims__(2, 1, 1) swap_in_cluster(const float* x, float* y) {
  __shared__ float own[64];
  auto cluster = cooperative_groups::this_cluster();
  own[threadIdx.x] = x[blockIdx.x * 64 + threadIdx.x];
  cluster.sync();
  y[blockIdx.x * 64 + threadIdx.x] = cluster.map_shared_rank(own, cluster.block_rank() ^ 1)[threadIdx.x];
  cluster.sync();
}
