/* A stand-in for libcuda.so.1 with four devices. Tests and stand-in frameworks read and write its state. */

int initialized, depth;
int active[4], retained[4], waits[4];
static int pushed;

#define CHECK(device) if (!initialized) return 3; if (device < 0 || device > 3) return 101

int cuDeviceGetCount(int *count) { CHECK(0); *count = 4; return 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) {
    CHECK(device); *flags = 0; *is_active = active[device]; return 0;
}
int cuDevicePrimaryCtxRetain(int **context, int device) {
    CHECK(device); active[device] = 1; retained[device]++; *context = &active[device]; return 0;
}
int cuDevicePrimaryCtxRelease_v2(int device) { CHECK(device); retained[device]--; return 0; }
int cuCtxPushCurrent_v2(int *context) { pushed = context - active; depth++; return 0; }
int cuCtxPopCurrent_v2(int **context) { *context = &active[pushed]; depth--; return 0; }
int cuCtxSynchronize(void) { if (!depth) return 201; waits[pushed]++; return 0; }
