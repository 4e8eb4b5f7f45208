/* Runs linear_gelu.mlir from C, with nothing but the NVIDIA driver:
 *
 *   vyre-opt ../linear_gelu.mlir -p 'vyre-pipeline{arch=sm_80}' -t vyre-c -o linear_gelu.h
 *   cc main.c -o linear_gelu -pthread -lm -l:libcuda.so.1
 */
#include "linear_gelu.h"

enum { ROWS = 32, INPUTS = 256, OUTPUTS = 128 };

#define CHECK(call)                                \
    if ((call) != CUDA_SUCCESS) {                  \
        fprintf(stderr, "%s failed\n", #call);     \
        return 1;                                  \
    }

/* The f16 numbers are written as their bits. */
static uint16_t x[ROWS * INPUTS], weight[OUTPUTS * INPUTS], y[ROWS * OUTPUTS];
static float bias[OUTPUTS];

int main(void) {
    CUdevice device;
    CUcontext context;
    CUdeviceptr x_on_card, weight_on_card, bias_on_card;
    vyre_array result;
    vyre_error error;

    for (int n = 0; n < ROWS * INPUTS; n++) x[n] = 0x3C00;          /* 1 */
    for (int n = 0; n < OUTPUTS * INPUTS; n++) weight[n] = 0x2800;  /* 1/32 */
    for (int n = 0; n < OUTPUTS; n++) bias[n] = 2;

    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuMemAlloc(&x_on_card, sizeof x));
    CHECK(cuMemAlloc(&weight_on_card, sizeof weight));
    CHECK(cuMemAlloc(&bias_on_card, sizeof bias));
    CHECK(cuMemcpyHtoDAsync(x_on_card, x, sizeof x, NULL));
    CHECK(cuMemcpyHtoDAsync(weight_on_card, weight, sizeof weight, NULL));
    CHECK(cuMemcpyHtoDAsync(bias_on_card, bias, sizeof bias, NULL));

    /* x has a `?` size, so its rows follow its pointer. */
    if (vyre_linear_gelu(x_on_card, ROWS, weight_on_card, bias_on_card, &result, NULL, &error) ||
        vyre_wait(NULL, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    CHECK(cuMemcpyDtoHAsync(y, result.base, sizeof y, NULL));
    CHECK(cuStreamSynchronize(NULL));
    printf("%d x %d results; the last has the bits %04X\n", (int)result.shape[0], (int)result.shape[1],
           (unsigned)y[ROWS * OUTPUTS - 1]);

    CHECK(cuMemFree(result.base));
    CHECK(cuMemFree(x_on_card));
    CHECK(cuMemFree(weight_on_card));
    CHECK(cuMemFree(bias_on_card));
    return vyre_unload(&error) || y[ROWS * OUTPUTS - 1] != 0x4900; /* gelu(8 + 2) is 10 */
}
