/* A stand-in for libnvidia-ml.so.1, checked by the compiler against NVIDIA's header.
 *
 * A reading is the scenario's `<device>.<key>`, where a device is `3` or, for a MIG device, `3.mig0`. A missing key
 * is "not supported". `fault`, `fault.<function>`, `<device>.fault` and `<device>.fault.<function>` may be
 * `hang` (until the key goes), `segv`, `sleep:<ms>` or an NVML return code.
 *
 * As awkward as a real driver:
 *   `lock=<file>`            every call holds a lock on this file, which all threads and processes share
 *   `call_us=<least> <most>` each function takes a time of its own in this range
 *   `init_ms=<ms>`           to start, for each GPU
 *   `<device>.glitch.<key>=<tag> <value>`
 *                            the next reading of that key has this value, once for each tag. For `energy_mj`,
 *                            a negative value is added to the reading before.
 *   `<device>.clock_skew_us`, `<device>.clock_speed`   bend the timestamps of its sample buffers
 */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <unistd.h>
#include "scenario.h"

enum { MOST_GPUS = 128, MOST_MIGS = 7, POWER_STEP_US = 20000, UTILIZATION_STEP_US = 100000, DEPTH = 120 };

struct nvmlDevice_st { char name[16]; int index, mig; unsigned long long glitched, energy_mj; };
struct nvmlEventSet_st { unsigned seen; unsigned long long registered[MOST_GPUS]; };
struct nvmlGpmSample_st { char device[32]; unsigned long long taken_us; };

static struct nvmlDevice_st devices[MOST_GPUS][1 + MOST_MIGS];
static _Atomic int users;
static unsigned long long started_us;

static const char *find_fault(nvmlDevice_t device, const char *function) {
    const char *fault = NULL;
    refresh();
    if (device && !(fault = lookup("%d.fault.%s", device->index, function))) fault = lookup("%d.fault", device->index);
    if (!fault) fault = lookup("fault.%s", function);
    return fault ? fault : lookup("fault");
}

/* The descriptor that holds the lock, or -1. Starting and waiting for events hold none. */
static int take_lock(const char *function) {
    refresh();
    const char *path = lookup("lock"), *times = lookup("call_us");
    if (!strncmp(function, "nvmlInit", 8) || !strncmp(function, "nvmlEventSetWait", 16)) return -1;
    int file = path ? open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0644) : -1;
    if (file >= 0) flock(file, LOCK_EX);
    unsigned least, most, hash = 5381;
    for (const char *c = function; *c; c++) hash = hash * 33 + *c;
    if (times && sscanf(times, "%u %u", &least, &most) == 2) usleep(least + hash * 2654435761u % (most - least + 1));
    return file;
}

static void drop_lock(int *file) { if (*file >= 0) close(*file); }

static const char *glitch(nvmlDevice_t device, const char *key) {
    const char *text = lookup("%s.glitch.%s", device->name, key);
    if (!text || device->glitched == number(text)) return NULL;
    device->glitched = number(text);
    return strchr(text, ' ') + 1;
}

__attribute__((format(printf, 2, 3))) static const char *reading(nvmlDevice_t device, const char *format, ...) {
    char key[96];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(key, sizeof key, format, arguments);
    va_end(arguments);
    const char *text = lookup("glitches") ? glitch(device, key) : NULL;
    return text ? text : lookup("%s.%s", device->name, key);
}

static nvmlReturn_t enter(nvmlDevice_t device, const char *function) {
    const char *fault = find_fault(device, function), *trace = lookup("trace");
    if (trace) {
        int file = open(trace, O_WRONLY | O_APPEND | O_CREAT, 0644);
        dprintf(file, "%d %llu %s %s\n", getpid(), now_us(), device ? device->name : "-", function);
        close(file);
    }
    for (; fault && !strcmp(fault, "hang"); fault = find_fault(device, function)) usleep(20000);
    if (fault && !strcmp(fault, "segv")) raise(SIGSEGV);
    if (fault && !strncmp(fault, "sleep:", 6)) usleep(1000 * number(fault + 6));
    if (number(fault)) return (nvmlReturn_t)number(fault);
    return users || !strncmp(function, "nvmlInit", 8) ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

#define ENTER(device) __attribute__((cleanup(drop_lock))) int held = take_lock(__func__); \
    do { nvmlReturn_t code = enter(device, __func__); if (code) return code; } while (0)
#define GET(...) reading(device, __VA_ARGS__)
#define NEED(target, ...) do { \
    const char *text = GET(__VA_ARGS__); \
    if (!text) return NVML_ERROR_NOT_SUPPORTED; \
    target = number(text); \
} while (0)
#define BODY(...) { ENTER(device); __VA_ARGS__; return NVML_SUCCESS; }
#define PLAIN(function, type, key) nvmlReturn_t nvmlDevice##function(nvmlDevice_t device, type *out) BODY(NEED(*out, key))
#define INDEXED(function, index_type, type, key) \
    nvmlReturn_t nvmlDevice##function(nvmlDevice_t device, index_type i, type *out) BODY(NEED(*out, key ".%d", (int)i))
#define TEXT(function, key) nvmlReturn_t nvmlDevice##function(nvmlDevice_t device, char *out, unsigned size) \
    { ENTER(device); return copy(out, size, GET(key)); }

static nvmlReturn_t copy(char *out, unsigned size, const char *text) {
    if (!text) return NVML_ERROR_NOT_SUPPORTED;
    return (unsigned)snprintf(out, size, "%s", text) < size ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

/* The system */

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
    ENTER(NULL);
    for (unsigned long long i = 0; i < number(lookup("count")); i++) usleep(1000 * number(lookup("init_ms")));
    started_us = now_us();
    for (int i = 0; i < MOST_GPUS; i++)
        for (int mig = 0; mig <= MOST_MIGS; mig++) {
            devices[i][mig].index = i;
            devices[i][mig].mig = mig;
            sprintf(devices[i][mig].name, mig ? "%d.mig%d" : "%d", i, mig - 1);
        }
    users++;
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
nvmlReturn_t nvmlShutdown(void) { ENTER(NULL); users--; return NVML_SUCCESS; }
const char *nvmlErrorString(nvmlReturn_t code) { return "stand-in error"; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *out, unsigned size) { ENTER(NULL); return copy(out, size, lookup("driver")); }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *out) { ENTER(NULL); *out = number(lookup("count")); return NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *out) {
    if (index >= MOST_GPUS) return NVML_ERROR_INVALID_ARGUMENT;
    ENTER(devices[index]);
    *out = devices[index];
    return index < number(lookup("count")) ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

/* Plain readings */

TEXT(GetName, "name")
TEXT(GetUUID, "uuid")
TEXT(GetSerial, "serial")
TEXT(GetVbiosVersion, "vbios")
PLAIN(GetMinorNumber, unsigned, "minor")
PLAIN(GetFanSpeed, unsigned, "fan")
PLAIN(GetEnforcedPowerLimit, unsigned, "power_limit_mw")
PLAIN(GetPowerManagementLimit, unsigned, "power_limit_mw")
PLAIN(GetPerformanceState, nvmlPstates_t, "pstate")
PLAIN(GetCurrentClocksEventReasons, unsigned long long, "reasons")
PLAIN(GetCurrentClocksThrottleReasons, unsigned long long, "reasons")
PLAIN(GetPcieReplayCounter, unsigned, "replays")
PLAIN(GetCurrPcieLinkGeneration, unsigned, "pcie_generation")
PLAIN(GetMaxPcieLinkGeneration, unsigned, "pcie_generation_max")
PLAIN(GetCurrPcieLinkWidth, unsigned, "pcie_width")
PLAIN(GetMaxPcieLinkWidth, unsigned, "pcie_width_max")
PLAIN(GetRetiredPagesPendingStatus, nvmlEnableState_t, "retirement_pending")
PLAIN(GetSupportedEventTypes, unsigned long long, "events")
PLAIN(GetGpuInstanceId, unsigned, "gpu_instance")
PLAIN(GetComputeInstanceId, unsigned, "compute_instance")
INDEXED(GetClockInfo, nvmlClockType_t, unsigned, "clock")
INDEXED(GetMaxClockInfo, nvmlClockType_t, unsigned, "clock_max")
INDEXED(GetTemperatureThreshold, nvmlTemperatureThresholds_t, unsigned, "threshold")
INDEXED(GetNvLinkState, unsigned, nvmlEnableState_t, "nvlink")

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *out) BODY(*out = device->index)
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *out)
    BODY(NEED(*out, "temperature"))
nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *out) BODY(
    if (out->version != nvmlTemperature_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    NEED(out->temperature, "temperature"))
nvmlReturn_t nvmlDeviceGetMarginTemperature(nvmlDevice_t device, nvmlMarginTemperature_t *out)
    BODY(NEED(out->marginTemperature, "margin"))
nvmlReturn_t nvmlDeviceGetEncoderUtilization(nvmlDevice_t device, unsigned *out, unsigned *period)
    BODY(NEED(*out, "encoder"); *period = 167000)
nvmlReturn_t nvmlDeviceGetDecoderUtilization(nvmlDevice_t device, unsigned *out, unsigned *period)
    BODY(NEED(*out, "decoder"); *period = 167000)
nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor)
    BODY(NEED(*major, "capability.0"); NEED(*minor, "capability.1"))
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *out)
    { ENTER(device); return copy(out->busId, sizeof out->busId, GET("bus_id")); }
nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t way, unsigned *out)
    BODY(NEED(*out, "pcie_kb.%d", way); usleep(20000))
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *out) BODY(
    NEED(out->total, "memory_total"); NEED(out->free, "memory_free"); NEED(out->used, "memory_used");
    out->used += number(GET("memory_reserved")))
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *out) BODY(
    if (out->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    NEED(out->total, "memory_total"); NEED(out->free, "memory_free"); NEED(out->used, "memory_used");
    NEED(out->reserved, "memory_reserved"))
nvmlReturn_t nvmlDeviceGetBAR1MemoryInfo(nvmlDevice_t device, nvmlBAR1Memory_t *out) BODY(
    NEED(out->bar1Total, "bar1_total"); NEED(out->bar1Used, "bar1_used"); out->bar1Free = out->bar1Total - out->bar1Used)
nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t kind, nvmlEccCounterType_t span,
                                         unsigned long long *out) BODY(NEED(*out, "ecc.%d.%d", span, kind))
nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected,
                                       unsigned *pending, unsigned *failed) BODY(
    NEED(*corrected, "remapped.0"); NEED(*uncorrected, "remapped.1");
    NEED(*pending, "remapped.2"); NEED(*failed, "remapped.3"))
nvmlReturn_t nvmlDeviceGetRetiredPages(nvmlDevice_t device, nvmlPageRetirementCause_t cause, unsigned *count,
                                       unsigned long long *addresses) BODY(
    unsigned room = *count; NEED(*count, "retired.%d", cause); if (*count > room) return NVML_ERROR_INSUFFICIENT_SIZE)
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *out) BODY(
    if (out->version != nvmlGpuFabricInfo_v2 && out->version != nvmlGpuFabricInfo_v3)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    NEED(out->state, "fabric_state"); NEED(out->status, "fabric_status"); out->healthMask = number(GET("fabric_health")))
nvmlReturn_t nvmlDeviceGetPowerManagementLimitConstraints(nvmlDevice_t device, unsigned *least, unsigned *most)
    BODY(NEED(*most, "power_max_mw"); *least = *most / 4)
nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *out)
    BODY(NEED(out->state, "fabric_state"); NEED(out->status, "fabric_status"))
nvmlReturn_t nvmlDeviceGetGridLicensableFeatures_v4(nvmlDevice_t device, nvmlGridLicensableFeatures_t *out)
    BODY(NEED(out->gridLicensableFeatures[0].featureState, "licensed"); out->licensableFeaturesCount = 1)

/* Load over time: steady, but for one burst, which comes again every `burst_every_us` if that is set. The energy
 * counter runs from `epoch_us`, and with `energy_step_us` it moves only that often, as a card's does. */

static unsigned long long burst_so_far_us(nvmlDevice_t device, unsigned long long at_us) {
    unsigned long long start = number(GET("burst_at_us")), length = number(GET("burst_us"));
    if (at_us <= start) return 0;
    unsigned long long every = number(GET("burst_every_us")), past = every ? (at_us - start) / every : 0;
    unsigned long long into = at_us - start - past * every;
    return past * length + (into < length ? into : length);
}

static unsigned load(nvmlDevice_t device, const char *key, unsigned long long at_us) {
    int bursting = burst_so_far_us(device, at_us) != burst_so_far_us(device, at_us - 1);
    return number(GET("%s%s", bursting ? "burst_" : "", key));
}

static nvmlReturn_t energy(nvmlDevice_t device, unsigned long long *out) {
    const char *wrong = glitch(device, "energy_mj");
    if (wrong) return *out = number(wrong) + (*wrong == '-' ? device->energy_mj : 0), NVML_SUCCESS;
    NEED(*out, "energy_mj");
    unsigned long long now = now_us(), step = number(GET("energy_step_us"));
    unsigned long long epoch = GET("epoch_us") ? number(GET("epoch_us")) : started_us;
    if (step) now -= (now - epoch) % step;
    unsigned long long burst = burst_so_far_us(device, now);
    *out += ((now - epoch - burst) * number(GET("power_mw")) + burst * number(GET("burst_power_mw"))) / 1000000;
    device->energy_mj = *out;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *out)
    { ENTER(device); return energy(device, out); }
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *out)
    BODY(NEED(*out, "power_mw"); *out = load(device, "power_mw", now_us()))
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *out) BODY(
    NEED(out->memory, "memory_busy"); NEED(out->gpu, "utilization"); out->gpu = load(device, "utilization", now_us()))

nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t device, nvmlSamplingType_t kind, unsigned long long seen_us,
                                  nvmlValueType_t *type, unsigned *count, nvmlSample_t *samples) {
    ENTER(device);
    const char *key = kind == NVML_TOTAL_POWER_SAMPLES ? "power_mw" : "utilization";
    if (kind > NVML_GPU_UTILIZATION_SAMPLES || !GET("buffers") || !GET("%s", key)) return NVML_ERROR_NOT_SUPPORTED;
    *type = NVML_VALUE_TYPE_UNSIGNED_INT;
    if (!samples) return *count = DEPTH, NVML_SUCCESS;
    unsigned long long step = kind == NVML_TOTAL_POWER_SAMPLES ? POWER_STEP_US : UTILIZATION_STEP_US;
    unsigned long long newest = now_us() / step * step, skew = number(GET("clock_skew_us"));
    unsigned found = 0, steady = !GET("burst_us"), usual = number(GET("%s", key));
    long long speed = GET("clock_speed") ? number(GET("clock_speed")) : 1;
    for (unsigned long long at = newest - (DEPTH - 1) * step; at <= newest && found < *count; at += step)
        if ((samples[found].timeStamp = started_us + (long long)(at - started_us) * speed - skew) > seen_us)
            samples[found++].sampleValue.uiVal = steady ? usual : load(device, key, at);
    *count = number(GET("buffers")) ? found : 0; /* `buffers=0`: there are buffers, but they stay empty */
    return *count ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

/* Fields: `field.<id>`, or `field.<id>.<scope>`, or the key of the call that gives the same. `!<code>` fails one. */

static const char *field_text(nvmlDevice_t device, unsigned id, unsigned scope) {
    const char *text = GET("field.%u.%u", id, scope);
    if (text || (!scope && (text = GET("field.%u", id)))) return text;
    switch (id) {
    case NVML_FI_DEV_ECC_SBE_VOL_TOTAL ... NVML_FI_DEV_ECC_DBE_AGG_TOTAL: return GET("ecc.%u.%u", (id - 3) / 2, (id - 3) % 2);
    case NVML_FI_DEV_RETIRED_SBE ... NVML_FI_DEV_RETIRED_DBE: return GET("retired.%u", id - NVML_FI_DEV_RETIRED_SBE);
    case NVML_FI_DEV_RETIRED_PENDING: return GET("retirement_pending");
    case NVML_FI_DEV_REMAPPED_COR ... NVML_FI_DEV_REMAPPED_FAILURE: return GET("remapped.%u", id - NVML_FI_DEV_REMAPPED_COR);
    case NVML_FI_DEV_PCIE_REPLAY_COUNTER: return GET("replays");
    case NVML_FI_DEV_POWER_CURRENT_LIMIT: return GET("power_limit_mw");
    case NVML_FI_DEV_MEMORY_TEMP: return GET("memory_temperature");
    case NVML_FI_DEV_NVLINK_GET_STATE: return GET("nvlink.%u", scope);
    case NVML_FI_DEV_GET_GPU_RECOVERY_ACTION: return GET("recovery_action");
    default: return NULL;
    }
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
    ENTER(device);
    for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
        const char *text = field_text(device, field->fieldId, field->scopeId);
        field->value.ullVal = 0x5a5a5a5a00000007; /* what a failed field, or the rest of a short one, holds */
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
        field->nvmlReturn = !text ? NVML_ERROR_NOT_SUPPORTED : *text == '!' ? number(text + 1) : NVML_SUCCESS;
        if (!text && field->fieldId == NVML_FI_DEV_TOTAL_ENERGY_CONSUMPTION)
            field->nvmlReturn = energy(device, &field->value.ullVal);
        else if (field->nvmlReturn) field->value.ullVal = 7;
        else if (*text == '-') field->valueType = NVML_VALUE_TYPE_SIGNED_INT, field->value.siVal = atoi(text);
        else if (number(text) < 1000) field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT, field->value.uiVal = number(text);
        else field->value.ullVal = number(text);
    }
    return NVML_SUCCESS;
}

/* XIDs: `xid.<n>=<gpu> <code> [<event type>]`, numbered from 0. Those from before the set was made are lost. */

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *out) {
    ENTER(NULL);
    *out = calloc(1, sizeof **out);
    while (lookup("xid.%u", (*out)->seen)) (*out)->seen++;
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) { ENTER(NULL); free(set); return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set)
    BODY(if (types & ~number(GET("events"))) return NVML_ERROR_NOT_SUPPORTED; set->registered[device->index] = types)

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned timeout_ms) {
    ENTER(NULL);
    for (int waited = 0; waited < 2; waited++, refresh()) {
        for (const char *text; (text = lookup("xid.%u", set->seen));) {
            int index;
            set->seen++;
            event->eventType = nvmlEventTypeXidCriticalError;
            sscanf(text, "%d %llu %llu", &index, &event->eventData, &event->eventType);
            event->device = devices[index];
            if (set->registered[index] & event->eventType) return NVML_SUCCESS;
        }
        if (!waited && timeout_ms) usleep(1000 * timeout_ms); /* in one piece: the real call costs nothing while it waits */
    }
    return NVML_ERROR_TIMEOUT;
}

/* GPM: `gpm=1`, and `gpm.<metric id>`, or `instance<id>.gpm.<metric id>` for a MIG instance */

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *out)
    BODY(out->isSupportedDevice = number(GET("gpm")))
nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *out) { ENTER(NULL); *out = calloc(1, sizeof **out); return NVML_SUCCESS; }
nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) { ENTER(NULL); free(sample); return NVML_SUCCESS; }
nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample)
    BODY(strcpy(sample->device, device->name); sample->taken_us = now_us())
nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned instance, nvmlGpmSample_t sample)
    BODY(sprintf(sample->device, "%d.instance%u", device->index, instance); sample->taken_us = now_us())

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
    ENTER(NULL);
    nvmlGpmSample_t older = request->sample1, newer = request->sample2;
    if (request->version != NVML_GPM_METRICS_GET_VERSION) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    if (strcmp(older->device, newer->device) || newer->taken_us <= older->taken_us + 100000)
        return NVML_ERROR_INVALID_ARGUMENT;
    for (unsigned i = 0; i < request->numMetrics; i++) {
        const char *text = lookup("%s.gpm.%u", newer->device, request->metrics[i].metricId);
        request->metrics[i].nvmlReturn = text ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
        request->metrics[i].value = text ? atof(text) : 7;
    }
    return NVML_SUCCESS;
}

/* MIG */

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *now, unsigned *pending)
    BODY(NEED(*now, "mig"); *pending = *now)
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *out) BODY(*out = GET("mig") ? MOST_MIGS : 0)
nvmlReturn_t nvmlDeviceIsMigDeviceHandle(nvmlDevice_t device, unsigned *out) BODY(*out = device->mig > 0)
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *out) BODY(
    if (index >= MOST_MIGS || !GET("mig%u.uuid", index)) return NVML_ERROR_NOT_FOUND;
    *out = &devices[device->index][1 + index])
nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t device, nvmlDeviceAttributes_t *out) BODY(
    NEED(out->gpuInstanceSliceCount, "slices"); NEED(out->memorySizeMB, "memory_total"); out->memorySizeMB >>= 20)

/* Processes: `compute.<n>` and `graphics.<n>` are `<pid> <bytes> [<gpu instance>]`; `busy.<n>` is `<pid> <percent>` */

static nvmlReturn_t list(nvmlDevice_t device, const char *kind, unsigned *count, nvmlProcessInfo_t *out) {
    unsigned room = *count;
    const char *text;
    for (*count = 0; (text = GET("%s.%u", kind, *count)); ++*count)
        if (*count < room) {
            nvmlProcessInfo_t *process = out + *count;
            process->gpuInstanceId = process->computeInstanceId = 0xFFFFFFFF;
            sscanf(text, "%u %llu %u", &process->pid, &process->usedGpuMemory, &process->gpuInstanceId);
        }
    return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

#define LIST(function, kind) nvmlReturn_t nvmlDevice##function(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *out) \
    { ENTER(device); return list(device, kind, count, out); }
LIST(GetComputeRunningProcesses_v3, "compute")
LIST(GetGraphicsRunningProcesses_v3, "graphics")
LIST(GetMPSComputeRunningProcesses_v3, "mps")
LIST(GetComputeRunningProcesses_v2, "compute")
LIST(GetGraphicsRunningProcesses_v2, "graphics")

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *out, unsigned *count,
                                             unsigned long long seen_us) {
    ENTER(device);
    if (!GET("utilization")) return NVML_ERROR_NOT_SUPPORTED;
    unsigned room = out ? *count : 0;
    const char *text;
    for (*count = 0; (text = GET("busy.%u", *count)); ++*count)
        if (*count < room) {
            sscanf(text, "%u %u", &out[*count].pid, &out[*count].smUtil);
            out[*count].timeStamp = now_us();
        }
    return !*count ? NVML_ERROR_NOT_FOUND : *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}
