/* Does each thing with buffers on a GPU and on the host, and demands the same bytes. usage: gpu PART [managed|pooled] */

#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <mpi-ext.h>
#include <transom.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
#define CUDA(call) CHECK_EQUAL(call, CUDA_SUCCESS)
enum { BYTES = 6 << 20, DOUBLES = BYTES / 8 };

static int rank, ranks, next, previous;
static const char *kind = "device";
/* Only the stand-in has these. */
static long (*calls)(const char *);
static void (*fail)(const char *, CUresult);

/* The same data on the host and on the GPU. */
struct twin { double *side[2]; };

static double *on_gpu(size_t bytes) {
    CUdeviceptr address;
    if (!strcmp(kind, "managed")) CUDA(cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL));
    else if (!strcmp(kind, "pooled")) CUDA(cuMemAllocAsync(&address, bytes, NULL));
    else CUDA(cuMemAlloc(&address, bytes));
    return (double *)address;
}

static void fill(struct twin it, int seed) {
    for (int at = 0; at < DOUBLES; at++) it.side[0][at] = 1.0 / (1 + (at * 31 + seed * 1009 + rank * 101) % 99991);
    CUDA(cuMemcpy((CUdeviceptr)it.side[1], (CUdeviceptr)it.side[0], BYTES));
    if (strcmp(kind, "device")) CUDA(cuCtxSynchronize());
}

static struct twin twin(int seed) {
    struct twin it = {{malloc(BYTES), on_gpu(BYTES)}};
    return fill(it, seed), it;
}

static int is_same(struct twin it) {
    static char seen[BYTES];
    CUDA(cuMemcpy((CUdeviceptr)seen, (CUdeviceptr)it.side[1], BYTES));
    return !memcmp(seen, it.side[0], BYTES);
}

static long copies(void) { return calls("cuMemcpyAsync") + calls("cuMemcpy3DAsync_v2") + calls("cuLaunchKernel"); }

static struct shape { MPI_Datatype type; int count, doubles, start; } shapes[16];
static int shape_count;
#define EACH_SHAPE(it) for (struct shape *it = shapes; it < shapes + shape_count; it++)
#define DATA(twin, on, shape) (twin).side[on] + (shape)->start, (shape)->count, (shape)->type

static void add_shape(MPI_Datatype type, int count, int start) {
    int size;
    MPI_Type_commit(&type);
    MPI_Type_size(type, &size);
    shapes[shape_count++] = (struct shape){type, count, count * size / 8, start};
}

static void make_shapes(void) {
    enum { PIECES = 40000 };
    static int lens[PIECES], starts[PIECES];
    MPI_Datatype type, inner;
    add_shape(MPI_DOUBLE, 1, 5), add_shape(MPI_DOUBLE, 1500, 1), add_shape(MPI_DOUBLE, 400001, 3);
    MPI_Type_vector(100000, 3, 7, MPI_DOUBLE, &type), add_shape(type, 1, 0);
    MPI_Type_vector(3000, 2, -5, MPI_DOUBLE, &type), add_shape(type, 1, 20000);
    MPI_Type_create_subarray(3, (int[]){90, 90, 90}, (int[]){82, 82, 4}, (int[]){4, 4, 82}, MPI_ORDER_C, MPI_DOUBLE, &type), add_shape(type, 1, 0);
    MPI_Type_vector(20, 1, 3, MPI_DOUBLE, &inner);
    MPI_Type_create_hvector(300, 1, 8 * 67, inner, &type), add_shape(type, 1, 0);
    MPI_Type_indexed(3, (int[]){1, 3, 2}, (int[]){0, 2, 8}, MPI_DOUBLE, &inner);
    MPI_Type_create_resized(inner, 0, 8 * 11, &type), add_shape(type, 30000, 0);
    srand(24);
    for (int piece = 0, at = 0; piece < PIECES; at += lens[piece++]) lens[piece] = 1 + rand() % 9, starts[piece] = at += 1 + rand() % 5;
    MPI_Type_indexed(PIECES, lens, starts, MPI_DOUBLE, &type), add_shape(type, 1, 0);
}

static void messages(void) {
    struct twin out = twin(1), in = twin(2);
    EACH_SHAPE(it) for (int way = 0; way < 4; way++) {
        /* From and to the host, between like shapes, and into one run. */
        int from = way != 0, to = way != 1;
        struct shape *room = way == 3 ? &(struct shape){MPI_DOUBLE, it->doubles, it->doubles, 7} : it;
        fill(out, 10 * (it - shapes) + way);
        MPI_Sendrecv(DATA(out, from, it), next, 0, DATA(in, to, room), previous, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(DATA(out, !to, it), next, 0, DATA(in, !to, room), previous, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(is_same(in));
    }
    EACH_SHAPE(it) {
        for (int on = 0, at = 0; on < 2; on++, at = 0) {
            MPI_Sendrecv_replace(DATA(out, on, it), next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Pack(DATA(out, on, it), in.side[on], BYTES, &at, WORLD);
            MPI_Unpack_external("external32", in.side[on], BYTES, &(MPI_Aint){0}, DATA(out, on, it));
        }
        CHECK(is_same(in) && is_same(out));
    }
    /* A new allocation may get the address of one that a peer has mapped. */
    for (int round = 0; round < 3; round++) {
        struct twin brief = twin(100 + round);
        for (int on = 0; on < 2; on++) MPI_Sendrecv(brief.side[on], DOUBLES, MPI_DOUBLE, next, 0, in.side[on], DOUBLES, MPI_DOUBLE, previous, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(is_same(in));
        CUDA(cuMemFree((CUdeviceptr)brief.side[1]));
    }
}

/* For two ranks of one host. */
static void economy(void) {
    struct twin it = twin(1);
    EACH_SHAPE(shape) {
        long before = copies();
        MPI_Sendrecv(DATA(it, 1, shape), next, 0, it.side[0], DOUBLES, MPI_DOUBLE, previous, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(copies() - before <= (shape == shapes + 6 ? 320 : 40));
    }
    double *other = on_gpu(BYTES);
    long before = copies();
    for (int round = 0; round < 5; round++) MPI_Sendrecv(it.side[1], DOUBLES, MPI_DOUBLE, next, 0, other, DOUBLES, MPI_DOUBLE, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(copies() - before, 5);
    CHECK_EQUAL(calls("cuIpcOpenMemHandle_v2"), 1);
    MPI_Win win;
    MPI_Win_create(other, BYTES, 8, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    before = copies();
    MPI_Put(DATA(it, 1, shapes + 5), next, 0, 1, shapes[5].type, win);
    MPI_Win_fence(0, win);
    CHECK_EQUAL(copies() - before, 2);
    MPI_Win_free(&win);
    CHECK_EQUAL(calls("cuIpcCloseMemHandle"), 1);
}

static void subtract(void *in, void *inout, int *count, MPI_Datatype *type) {
    for (int at = 0; at < *count; at++) ((double *)inout)[at] = ((double *)in)[at] - ((double *)inout)[at];
}

static void collectives(void) {
    struct twin out = twin(1), in = twin(2);
    int counts[ranks], starts[ranks];
    MPI_Op own;
    MPI_Request request;
    MPI_Op_create(subtract, 0, &own);
    for (int count = 1; count <= DOUBLES / ranks; count *= 19)
        for (int call = 0; call < 10; call++) {
            for (int peer = 0; peer < ranks; peer++) counts[peer] = count, starts[peer] = (ranks - 1 - peer) * count;
            /* In the second turn, rank 1 alone still has its data on the host. */
            for (int on = 0; on < 2; on++) {
                double *from = out.side[on && rank != 1], *to = in.side[on];
                switch (call) {
                case 0: MPI_Allreduce(from, to, count, MPI_DOUBLE, MPI_SUM, WORLD); break;
                case 1: MPI_Iallreduce(MPI_IN_PLACE, to, count, MPI_DOUBLE, MPI_SUM, WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE); break;
                case 2: MPI_Reduce(from, to, count, MPI_DOUBLE, own, ranks - 1, WORLD); break;
                case 3: MPI_Scan(from, to, count, MPI_DOUBLE, MPI_PROD, WORLD); break;
                case 4: MPI_Reduce_scatter(from, to, counts, MPI_DOUBLE, MPI_MAX, WORLD); break;
                case 5: MPI_Bcast(to, count, MPI_DOUBLE, 0, WORLD); break;
                case 6: MPI_Allgather(from, count, MPI_DOUBLE, to, count, MPI_DOUBLE, WORLD); break;
                case 7: MPI_Alltoallv(from, counts, starts, MPI_DOUBLE, to, counts, starts, MPI_DOUBLE, WORLD); break;
                case 8: MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DOUBLE, to, count, MPI_DOUBLE, WORLD); break;
                case 9: MPI_Reduce_local(from, to, count, MPI_DOUBLE, MPI_SUM); break;
                }
            }
            CHECK_EQUAL(is_same(in) ? -1 : 100 * count + call, -1);
        }
}

static void windows(void) {
    struct twin local = twin(1), exposed = twin(2), result = twin(3);
    for (int is_dynamic = 0; is_dynamic < 2; is_dynamic++) {
        MPI_Win wins[2];
        MPI_Aint bases[2] = {0, 0};
        for (int on = 0; on < 2; on++) {
            if (!is_dynamic) MPI_Win_create(exposed.side[on], BYTES, 1, MPI_INFO_NULL, WORLD, wins + on);
            else MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, wins + on), MPI_Win_attach(wins[on], exposed.side[on], BYTES);
            if (is_dynamic) MPI_Sendrecv(exposed.side + on, 1, MPI_AINT, previous, 0, bases + on, 1, MPI_AINT, next, 0, WORLD, MPI_STATUS_IGNORE);
        }
        EACH_SHAPE(it) for (int crosses = 0; crosses < 2; crosses++) {
            fill(local, 10 * (it - shapes) + crosses);
            for (int on = 0, from = crosses; on < 2; on++, from = !from) {
                MPI_Aint at = bases[on] + 8 * it->start;
                MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, wins[on]);
                MPI_Accumulate(DATA(local, from, it), next, at, it->count, it->type, MPI_SUM, wins[on]), MPI_Win_flush(next, wins[on]);
                MPI_Get(DATA(result, from, it), next, at, it->count, it->type, wins[on]), MPI_Win_flush(next, wins[on]);
                MPI_Put(DATA(local, from, it), next, at, it->count, it->type, wins[on]), MPI_Win_flush(next, wins[on]);
                MPI_Fetch_and_op(local.side[from], result.side[from] + DOUBLES - 1, MPI_INT64_T, next, at, MPI_SUM, wins[on]);
                MPI_Compare_and_swap(local.side[from], local.side[from] + 1, result.side[from] + DOUBLES - 2, MPI_INT64_T, next, at, wins[on]);
                MPI_Win_unlock(next, wins[on]);
            }
            MPI_Barrier(WORLD);
            CHECK(is_same(exposed) && is_same(result));
            MPI_Barrier(WORLD);
        }
        MPI_Win_free(wins), MPI_Win_free(wins + 1);
    }
}

static void files(void) {
    struct twin out = twin(1), in = twin(2);
    MPI_Datatype comb;
    MPI_File file;
    MPI_Request request;
    MPI_Type_create_resized(MPI_DOUBLE, 0, 8 * ranks, &comb), MPI_Type_commit(&comb);
    MPI_File_open(WORLD, "file", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    EACH_SHAPE(it) for (int way = 0; way < 3; way++) {
        MPI_File_set_view(file, way ? 8 * rank : (MPI_Offset)rank * BYTES, MPI_DOUBLE, way ? comb : MPI_DOUBLE, way == 2 ? "external32" : "native", MPI_INFO_NULL);
        fill(out, 10 * (it - shapes) + way);
        (way ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, DATA(out, 1, it), MPI_STATUS_IGNORE);
        MPI_File_sync(file), MPI_Barrier(WORLD), MPI_File_sync(file);
        (way ? MPI_File_iread_at_all : MPI_File_iread_at)(file, 0, DATA(in, 1, it), &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Sendrecv(DATA(out, 0, it), 0, 0, DATA(in, 0, it), 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        CHECK(is_same(in));
    }
    MPI_File_close(&file);
}

static void checkpoints(void) {
    struct twin block = twin(1);
    int64_t sizes[] = {40 * ranks, 50, 60}, starts[] = {40 * rank, 0, 0}, own[] = {40, 50, 60}, halos[] = {2, 2, 2}, step;
    transom_array arrays[2];
    for (int on = 0; on < 2; on++) {
        transom_array_wrap(WORLD, block.side[on], MPI_DOUBLE, 3, sizes, own, starts, NULL, halos, halos, (int[]){1, 1, 1}, 1, MPI_ORDER_C, arrays + on);
        transom_array_exchange_halos(1, arrays + on);
    }
    CHECK(is_same(block));
    for (int way = 0; way < 3; way++) {
        /* What the GPU has saved, both sides restore over other data. */
        transom_checkpoints saved;
        char folder[32];
        snprintf(folder, sizeof folder, "%s-%d", kind, way);
        fill(block, 2 + way);
        double kept = block.side[0][(3 * 54 + 3) * 64 + 3];
        for (int turn = 0; turn < 3; turn++) {
            transom_checkpoints_open(WORLD, folder, 2, &saved);
            if (way == 2) transom_checkpoints_use_levels(saved);
            transom_checkpoints_add_array(saved, "u", arrays[turn < 2]);
            if (turn == 0) (way ? transom_checkpoints_save_in_background : transom_checkpoints_save)(saved, 7), fill(block, 9);
            if (turn == 0 && way == 2) transom_checkpoints_restore(saved, &step), fill(block, 9);
            if (turn > 0) transom_checkpoints_restore(saved, &step), CHECK_EQUAL(step, 7);
            transom_checkpoints_close(&saved);
        }
        CHECK(is_same(block) && block.side[0][(3 * 54 + 3) * 64 + 3] == kept);
    }
    if (calls) CHECK(calls("cuMemHostRegister_v2") == 1 && calls("cuMemHostUnregister") == 1);
    transom_array_free(arrays), transom_array_free(arrays + 1);
}

static void mistakes(void) {
    double *gpu = on_gpu(800), *second = on_gpu(800), host[2] = {3, 4}, packed[2];
    MPI_Datatype mixed, both;
    MPI_Win win;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (fail) {
        fail("cuMemHostAlloc", CUDA_ERROR_OUT_OF_MEMORY);
        CHECK_CLASS(MPI_Send(gpu, 1, MPI_DOUBLE, next, 0, WORLD), MPI_ERR_NO_MEM);
        fail("cuMemHostAlloc", CUDA_SUCCESS), fail("cuPointerGetAttributes", CUDA_ERROR_ILLEGAL_ADDRESS);
        CHECK_CLASS(MPI_Send(gpu, 1, MPI_DOUBLE, next, 0, WORLD), MPI_ERR_OTHER);
        fail("cuPointerGetAttributes", CUDA_SUCCESS);
    }
    CHECK_CLASS(MPI_Send(gpu, 1 << 24, MPI_DOUBLE, next, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Win_create(gpu, rank ? 800 : 1 << 27, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_BUFFER);
    MPI_Type_create_hindexed_block(3, 1, (MPI_Aint[]){(MPI_Aint)&rank, (MPI_Aint)gpu, (MPI_Aint)host}, MPI_INT, &mixed), MPI_Type_commit(&mixed);
    CHECK_CLASS(MPI_Send(MPI_BOTTOM, 1, mixed, next, 0, WORLD), MPI_ERR_BUFFER);
    MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){(MPI_Aint)second, (MPI_Aint)gpu}, MPI_DOUBLE, &both), MPI_Type_commit(&both);
    CHECK_CLASS(MPI_Unpack(host, 16, &(int){0}, MPI_BOTTOM, 1, both, WORLD), MPI_SUCCESS);
    CUDA(cuMemcpy((CUdeviceptr)packed, (CUdeviceptr)gpu, 8));
    CHECK(packed[0] == 4);
}

/* Whatever the driver refuses but a copy, there is another way. */
static void shortages(void) {
    const char *refused[] = {"cuMemHostAlloc", "cuStreamCreate", "cuIpcOpenMemHandle_v2"};
    MPI_Bcast(on_gpu(8), 1, MPI_DOUBLE, 0, WORLD);
    for (int at = 0; at < LENGTH(refused); at++) fail(refused[at], CUDA_ERROR_OUT_OF_MEMORY);
    shape_count = 4;
    messages(), windows();
}

static void broken(void) {
    double *gpu = on_gpu(8);
    if (rank == 1) fail("cuMemcpyAsync", CUDA_ERROR_ILLEGAL_ADDRESS);
    MPI_Bcast(gpu, 1, MPI_DOUBLE, 1, WORLD);
}

static void kinds(void) {
    char value[MPI_MAX_INFO_VAL];
    int len = sizeof value, is_set;
    MPI_Info info;
    MPI_Comm_get_info(WORLD, &info);
    MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &len, value, &is_set);
    printf("%s %d\n", value, MPIX_CUDA_AWARE_SUPPORT && MPIX_Query_cuda_support());
}

int main(int argc, char **argv) {
    static struct { const char *name; void (*run)(void); } parts[] = {
        {"messages", messages}, {"economy", economy}, {"collectives", collectives}, {"windows", windows}, {"files", files},
        {"checkpoints", checkpoints}, {"mistakes", mistakes}, {"shortages", shortages}, {"broken", broken}, {"kinds", kinds}, {0},
    }, *part = parts;
    CUcontext context, after;
    int gpus;
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD), ranks = size_of(WORLD), next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    calls = dlsym(RTLD_DEFAULT, "stand_in_count"), fail = dlsym(RTLD_DEFAULT, "stand_in_fail");
    if (argc > 2) kind = argv[2];
    make_shapes();
    /* The driver answers nothing before it is initialized. */
    MPI_Bcast(&(int){0}, 1, MPI_INT, 0, WORLD);
    CUDA(cuInit(0));
    CUDA(cuDeviceGetCount(&gpus));
    CUDA(cuDevicePrimaryCtxRetain(&context, rank % gpus));
    CUDA(cuCtxSetCurrent(context));
    while (part->name && strcmp(part->name, argv[1])) part++;
    CHECK(part->name);
    part->run();
    CUDA(cuCtxGetCurrent(&after));
    CHECK(after == context);
    return MPI_Finalize();
}
