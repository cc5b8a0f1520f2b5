/* A libcuda.so.1 with two GPUs whose memory the processor cannot touch. It takes every liberty that NVIDIA's manual
   gives the driver: work is done only when somebody waits for it, and whatever breaks a rule of the manual aborts.

   Any address of the host's with the bit MIRROR is also device memory, and stands for what lies there. */

#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define REQUIRE(rule) ((rule) ? (void)0 : (fprintf(stderr, "stand-in: %s breaks: %s\n", __func__, #rule), abort()))
#define MIRROR (1ULL << 55)
#define MOST_PITCH 0x7fffffff

enum kind { FREE, DEVICE, POOLED, MANAGED, IMPORTED, PINNED };
static struct allocation {
    enum kind kind;
    CUdeviceptr start;
    size_t len;
    char *alias; /* Where this library reaches it. */
    int fd, is_synchronous;
    unsigned long long id;
    CUcontext context;
} allocations[4096];
static int used, is_initialized;

struct CUfunc_st { void (*run)(void *parameter, unsigned *sizes); size_t parameter_bytes; };
struct work {
    struct work *next;
    CUDA_MEMCPY3D copy;
    void *staged;
    CUfunction kernel;
    unsigned sizes[6];
    char parameter[128];
};
struct CUstream_st { CUcontext context; struct work *first, *last; CUstream older; };
struct CUctx_st { struct CUstream_st standard; CUstream newest; };
static struct CUctx_st contexts[2];
static __thread CUcontext stack[16];
static __thread int depth;
#define CURRENT stack[depth]

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct tally { const char *call; long count; CUresult failure; } tallies[64];

static struct tally *tally_of(const char *call) {
    struct tally *tally = tallies;
    while (tally->call && strcmp(tally->call, call)) tally++;
    if (!tally->call) tally->call = strdup(call);
    return tally;
}

static void unlock(int *unused) { pthread_mutex_unlock(&lock); }
#define LOCK __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&lock)
#define ENTER                                                \
    LOCK;                                                    \
    if (!is_initialized) return CUDA_ERROR_NOT_INITIALIZED;  \
    tally_of(__func__)->count++;                             \
    if (tally_of(__func__)->failure) return tally_of(__func__)->failure
#define ENTER_CONTEXT \
    ENTER;            \
    if (!CURRENT) return CUDA_ERROR_INVALID_CONTEXT

/* For the tests: how often a call has been made, and how it is to fail from now on. */
long stand_in_count(const char *call) { LOCK; return tally_of(call)->count; }
void stand_in_fail(const char *call, CUresult failure) { LOCK; tally_of(call)->failure = failure; }

static struct allocation *holding(CUdeviceptr address) {
    static struct allocation mirror = {DEVICE, MIRROR, MIRROR, NULL, -1, 1, 1, contexts};
    for (struct allocation *it = allocations; it < allocations + used; it++)
        if (it->kind && address - it->start < it->len) return it;
    return address & MIRROR ? &mirror : NULL;
}

static char *reach(CUdeviceptr address, size_t len) {
    struct allocation *it = holding(address);
    if (!it) return (char *)address;
    REQUIRE(address + len <= it->start + it->len);
    return it->alias + (address - it->start);
}

/* For a network that takes device memory: where it reaches that, or null for any other. */
void *stand_in_alias(void *address) {
    LOCK;
    struct allocation *it = holding((CUdeviceptr)address);
    return it && it->kind != PINNED ? reach((CUdeviceptr)address, 0) : NULL;
}

static struct allocation *add(struct allocation new) {
    static unsigned long long id = 1;
    struct allocation *it = allocations;
    while (it->kind) it++;
    REQUIRE(it + 1 < allocations + sizeof allocations / sizeof *it);
    used += it == allocations + used, new.id = ++id, new.context = CURRENT;
    return *it = new, it;
}

static CUresult map(enum kind kind, int fd, size_t len, CUdeviceptr *address) {
    void *alias = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    void *start = mmap(NULL, len, kind == MANAGED ? PROT_READ | PROT_WRITE : PROT_NONE, MAP_SHARED, fd, 0);
    REQUIRE(alias != MAP_FAILED && start != MAP_FAILED);
    return *address = add((struct allocation){kind, (CUdeviceptr)start, len, alias, fd})->start, CUDA_SUCCESS;
}

static CUresult allocate(enum kind kind, size_t len, CUdeviceptr *address) {
    int fd = memfd_create("gpu", MFD_CLOEXEC);
    REQUIRE(len > 0 && fd >= 0 && ftruncate(fd, len) == 0);
    return map(kind, fd, len, address);
}

static void protect_devices(int access) {
    for (struct allocation *it = allocations; it < allocations + used; it++)
        if (it->kind == DEVICE) mprotect((void *)it->start, it->len, access);
}

/* What the kernel of gpu/src/pieces.ptx does. A kernel cannot reach pageable memory. */
static void copy_pieces(void *parameter, unsigned *sizes) {
    for (unsigned block = 0; block < sizes[0]; block++) {
        CUdeviceptr entry = *(CUdeviceptr *)parameter + 24 * block, *piece = (CUdeviceptr *)reach(entry, 24);
        REQUIRE(holding(entry) && holding(piece[0]) && holding(piece[1]));
        memcpy(reach(piece[0], piece[2]), reach(piece[1], piece[2]), piece[2]);
    }
}

static struct CUfunc_st pieces_kernel = {copy_pieces, sizeof(CUdeviceptr)};

static void perform(struct work *work) {
    CUDA_MEMCPY3D *it = &work->copy;
    for (size_t z = 0, len = it->WidthInBytes; z < it->Depth; z++)
        for (size_t y = 0; y < it->Height; y++)
            memmove(reach(it->dstDevice + (z * it->dstHeight + y) * it->dstPitch, len),
                    reach(it->srcDevice + (z * it->srcHeight + y) * it->srcPitch, len), len);
    if (!work->kernel) return;
    int is_programs = work->kernel != &pieces_kernel;
    if (is_programs) protect_devices(PROT_READ | PROT_WRITE);
    work->kernel->run(work->parameter, work->sizes);
    if (is_programs) protect_devices(PROT_NONE);
}

static CUresult drain(CUstream stream) {
    for (struct work *work; (work = stream->first); free(work->staged), free(work)) stream->first = work->next, perform(work);
    return CUDA_SUCCESS;
}

static CUstream own(CUstream stream) {
    REQUIRE(!stream || stream->context == CURRENT);
    return stream ? stream : &CURRENT->standard;
}

static CUresult enqueue(CUstream stream, struct work work) {
    struct work *new = memcpy(malloc(sizeof work), &work, sizeof work);
    *(stream->first ? &stream->last->next : &stream->first) = new;
    return stream->last = new, CUDA_SUCCESS;
}

static void release(struct allocation *it) {
    if (it->kind != PINNED) munmap((void *)it->start, it->len), munmap(it->alias, it->len), close(it->fd);
    it->kind = FREE;
}

CUresult cuInit(unsigned flags) { return is_initialized = 1, CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) { ENTER; return *count = 2, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { ENTER; return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { ENTER; return *context = contexts + device, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { ENTER; return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { ENTER; return CURRENT = context, CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext *context) { ENTER; return *context = CURRENT, CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice *device) { ENTER_CONTEXT; return *device = CURRENT - contexts, CUDA_SUCCESS; }
CUresult cuCtxGetId(CUcontext context, unsigned long long *id) { ENTER; return *id = 1 + (context - contexts), CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext context) { ENTER; REQUIRE(context && depth < 15); return stack[++depth] = context, CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext *context) { ENTER_CONTEXT; REQUIRE(depth > 0); return *context = stack[depth--], CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream stream) { ENTER_CONTEXT; return drain(own(stream)); }
CUresult cuMemAlloc(CUdeviceptr *address, size_t len) { ENTER_CONTEXT; return allocate(DEVICE, len, address); }
CUresult cuMemAllocAsync(CUdeviceptr *address, size_t len, CUstream stream) { ENTER_CONTEXT; return allocate(POOLED, len, address); }
CUresult cuMemAllocManaged(CUdeviceptr *address, size_t len, unsigned flags) { ENTER_CONTEXT; return allocate(MANAGED, len, address); }

CUresult cuGetErrorName(CUresult error, const char **name) {
    *name = error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER;
    REQUIRE(attribute == CU_DEVICE_ATTRIBUTE_MAX_PITCH);
    return *value = MOST_PITCH, CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER_CONTEXT;
    for (CUstream stream = CURRENT->newest; stream; stream = stream->older) drain(stream);
    return drain(own(NULL));
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER_CONTEXT;
    REQUIRE(flags == CU_STREAM_NON_BLOCKING);
    *stream = calloc(1, sizeof **stream);
    (*stream)->context = CURRENT, (*stream)->older = CURRENT->newest;
    return CURRENT->newest = *stream, CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    ENTER_CONTEXT;
    cuCtxSynchronize();
    return release(holding(address)), CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *address, size_t len, unsigned flags) {
    ENTER_CONTEXT;
    REQUIRE(!holding((CUdeviceptr)address));
    return add((struct allocation){PINNED, (CUdeviceptr)address, len, address}), CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *address) {
    ENTER_CONTEXT;
    int is_still_mapped = !msync(address, 1, MS_ASYNC);
    REQUIRE(is_still_mapped && holding((CUdeviceptr)address));
    return release(holding((CUdeviceptr)address)), CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t len, unsigned flags) {
    ENTER_CONTEXT;
    *address = malloc(len);
    return add((struct allocation){PINNED, (CUdeviceptr)*address, len, *address}), CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address) { ENTER_CONTEXT; return release(holding((CUdeviceptr)address)), free(address), CUDA_SUCCESS; }

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **data, CUdeviceptr address) {
    ENTER;
    struct allocation *found = holding(address), it = found ? *found : (struct allocation){.context = contexts};
    for (unsigned at = 0; at < count; at++) switch (attributes[at]) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *(unsigned *)data[at] = !found ? 0 : it.kind == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE; break;
        case CU_POINTER_ATTRIBUTE_CONTEXT: *(CUcontext *)data[at] = found && it.kind != POOLED ? it.context : NULL; break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned *)data[at] = it.kind == MANAGED; break;
        case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS: *(unsigned *)data[at] = it.is_synchronous; break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)data[at] = found ? it.context - contexts : -2; break;
        case CU_POINTER_ATTRIBUTE_BUFFER_ID: *(unsigned long long *)data[at] = it.id; break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)data[at] = it.start; break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)data[at] = it.len; break;
        default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    ENTER;
    struct allocation *it = holding(address);
    if (!it || it->kind == POOLED || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) return CUDA_ERROR_INVALID_VALUE;
    return it->is_synchronous = *(const unsigned *)value, CUDA_SUCCESS;
}

/* Pageable memory is read during the call, and has been written when it returns. */
static CUresult copy_run(CUdeviceptr to, CUdeviceptr from, size_t len, CUstream stream) {
    void *staged = holding(from) ? NULL : memcpy(malloc(len), (void *)from, len);
    CUDA_MEMCPY3D copy = {.dstDevice = to, .srcDevice = staged ? (CUdeviceptr)staged : from, .WidthInBytes = len, .Height = 1, .Depth = 1};
    enqueue(stream, (struct work){.copy = copy, .staged = staged});
    return holding(to) ? CUDA_SUCCESS : drain(stream);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t len, CUstream stream) { ENTER_CONTEXT; return copy_run(to, from, len, own(stream)); }

/* A copy to a device may still be under way afterwards. */
CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t len) {
    ENTER_CONTEXT;
    struct allocation *it = holding(to);
    copy_run(to, from, len, own(NULL));
    return it && it->kind == DEVICE && !it->is_synchronous ? CUDA_SUCCESS : drain(own(NULL));
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t len) {
    void *values = memset(malloc(len), value, len);
    CUresult result = cuMemcpy(to, (CUdeviceptr)values, len);
    return free(values), result;
}

CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D *it, CUstream stream) {
    ENTER_CONTEXT;
    REQUIRE(it->srcMemoryType == CU_MEMORYTYPE_UNIFIED && it->dstMemoryType == CU_MEMORYTYPE_UNIFIED);
    REQUIRE(!(it->srcXInBytes | it->srcY | it->srcZ | it->srcLOD | it->dstXInBytes | it->dstY | it->dstZ | it->dstLOD));
    REQUIRE(it->srcPitch >= it->WidthInBytes && it->dstPitch >= it->WidthInBytes && it->srcPitch <= MOST_PITCH && it->dstPitch <= MOST_PITCH);
    REQUIRE(it->srcHeight >= it->Height && it->dstHeight >= it->Height && holding(it->srcDevice) && holding(it->dstDevice));
    return enqueue(own(stream), (struct work){.copy = *it});
}

CUresult cuModuleLoadData(CUmodule *module, const void *text) {
    ENTER_CONTEXT;
    return *module = NULL, strstr(text, ".entry copy_pieces(.param .u64 table)") ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* A program's module is a shared library here, whose `on_host` runs its one kernel: see kernel.c. */
CUresult cuModuleLoad(CUmodule *module, const char *path) { ENTER_CONTEXT; return (*module = dlopen(path, RTLD_NOW)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND; }

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER_CONTEXT;
    if (module ? !dlsym(module, name) : strcmp(name, "copy_pieces")) return CUDA_ERROR_NOT_FOUND;
    return *function = module ? dlsym(module, "on_host") : &pieces_kernel, CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y, unsigned z,
                        unsigned shared_bytes, CUstream stream, void **parameters, void **extra) {
    ENTER_CONTEXT;
    REQUIRE(grid_x > 0 && grid_y > 0 && grid_z > 0 && x * y * z > 0 && x * y * z <= 1024);
    struct work work = {.kernel = kernel, .sizes = {grid_x, grid_y, grid_z, x, y, z}};
    memcpy(work.parameter, parameters[0], kernel->parameter_bytes);
    return enqueue(own(stream), work);
}

struct export { int pid, fd; size_t len; };

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
    ENTER_CONTEXT;
    struct allocation *it = holding(address);
    if (!it || it->kind != DEVICE || it->fd < 0) return CUDA_ERROR_INVALID_VALUE;
    REQUIRE(address == it->start);
    return memcpy(memset(handle, 0, sizeof *handle), &(struct export){getpid(), it->fd, it->len}, sizeof(struct export)), CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags) {
    ENTER_CONTEXT;
    struct export it;
    char path[64];
    memcpy(&it, &handle, sizeof it);
    REQUIRE(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS && it.pid != getpid());
    snprintf(path, sizeof path, "/proc/%d/fd/%d", it.pid, it.fd);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    return fd < 0 ? CUDA_ERROR_INVALID_HANDLE : map(IMPORTED, fd, it.len, address);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    ENTER_CONTEXT;
    REQUIRE(holding(address) && holding(address)->kind == IMPORTED);
    return release(holding(address)), CUDA_SUCCESS;
}
