/* A libfabric.so.1 that stands before the real one's tcp provider on loopback, and demands what the
   manual page of the provider in FI_PROVIDER demands. It aborts at the first rule that is broken. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define REQUIRE(rule) ((rule) ? (void)0 : (fprintf(stderr, "strict_fabric: broken: %s\n", #rule), abort()))
#define REAL(name) ((__typeof__(&name))dlsym(dlopen(REAL_LIBRARY, RTLD_NOW), #name))
/* Gives an object a copy of one of its tables, which can then be changed. */
#define COPY_TABLE(table, original) ({ static __typeof__(*table) copy; original = table; copy = *table; table = &copy; })
#define BASIC (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)
#define IN_USE ((void *)0x1badc0de)
#define ADDRESS_BITS ((1ULL << 48) - 1)

static struct rules {
    char *name;
    uint64_t mode;
    int mr_mode, key_size, inject_size, max_msg_size, has_wait_fd, reorders, pins_little, takes_devices;
} all_rules[] = {
    {"verbs;ofi_rxm", FI_CONTEXT, BASIC, 4, 64, 1 << 30, 1, 0, 1},
    {"efa", FI_CONTEXT2, BASIC, 4, 0, 1 << 20, 0, 1, 0, 1},
    {"cxi", 0, FI_MR_ENDPOINT | FI_MR_ALLOCATED, 4, 192, 1 << 30, 1, 0, 0},
}, *rules;

static struct fi_info *real_info;
static struct fid_ep *the_endpoint;
static struct fi_ops_fabric *fabric_ops;
static struct fi_ops_domain *domain_ops;
static struct fi_ops_mr *mr_ops;
static struct fi_ops_cq *cq_ops;
static struct fi_ops_msg *msg_ops;
static struct fi_ops_rma *rma_ops;
static long reads, writes, regions, device_regions, serial;
static int is_full;
static unsigned seed = 18;

struct region {
    struct fid_mr mr, *real;
    struct iovec span;
    uint64_t access;
    int is_bound, is_enabled;
};

/* Where the real provider reaches the device memory of tests/gpu/stand_in.c; null for any other. */
static void *alias_of(void *address) {
    void *(*alias)(void *) = dlsym(RTLD_DEFAULT, "stand_in_alias");
    return alias ? alias(address) : NULL;
}

static int close_region(struct fid *fid) {
    struct region *region = (struct region *)fid;
    int pages_are_still_mapped = !msync((void *)((uintptr_t)region->span.iov_base & -4096), region->span.iov_len, MS_ASYNC);
    REQUIRE(pages_are_still_mapped);
    region->is_enabled = 0, regions--;
    return fi_close(&region->real->fid);
}

static int bind_region(struct fid *fid, struct fid *to, uint64_t flags) {
    REQUIRE(to == &the_endpoint->fid);
    return ((struct region *)fid)->is_bound = 1, 0;
}

static int enable_region(struct fid *fid, int command, void *argument) {
    struct region *region = (struct region *)fid;
    REQUIRE(command == FI_ENABLE && region->is_bound);
    region->mr.key = fi_mr_key(region->real);
    return region->is_enabled = 1, 0;
}

/* A provider's key holds the region's address here, which lets the other end work out an offset. */
static int make_region(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **mr) {
    static struct fi_ops ops = {sizeof ops, close_region, bind_region, enable_region};
    struct fi_mr_attr own = *attr;
    if (rules->pins_little && !(attr->access & FI_SEND) && rand_r(&seed) % 3 == 0) return -FI_ENOMEM;
    if (rules->mr_mode & FI_MR_PROV_KEY) own.requested_key = ++serial << 48 | (uintptr_t)attr->mr_iov->iov_base;
    else REQUIRE(attr->requested_key >> 8 * rules->key_size == 0);
    struct iovec alias = {alias_of(attr->mr_iov->iov_base), attr->mr_iov->iov_len};
    REQUIRE(attr->iface == (alias.iov_base ? FI_HMEM_CUDA : FI_HMEM_SYSTEM) && (rules->takes_devices || !alias.iov_base));
    if (alias.iov_base) own.mr_iov = &alias, own.iface = FI_HMEM_SYSTEM, own.device.reserved = 0, device_regions++;
    struct region *region = calloc(1, sizeof *region);
    REQUIRE(attr->iov_count == 1 && mr_ops->regattr(domain, &own, flags, &region->real) == 0);
    region->span = *attr->mr_iov, region->access = attr->access, regions++;
    region->is_enabled = !(rules->mr_mode & FI_MR_ENDPOINT);
    region->mr = (struct fid_mr){{.ops = &ops}, region, region->is_enabled ? own.requested_key : FI_KEY_NOTAVAIL};
    return *mr = &region->mr, 0;
}

/* Once it has had no room, it has none until the queue is read. */
static int has_room(void) { return !(is_full |= rand_r(&seed) % 16 == 0); }
static int context_words(void) { return rules->mode == FI_CONTEXT2 ? 8 : rules->mode ? 4 : 0; }

static int admit(const void *start, size_t len, struct region *region, uint64_t access) {
    REQUIRE(len <= rules->max_msg_size && (region || !(rules->mr_mode & FI_MR_LOCAL)));
    REQUIRE(!region || (region->is_enabled && region->access & access));
    REQUIRE(!region || (start >= region->span.iov_base && start + len <= region->span.iov_base + region->span.iov_len));
    return has_room();
}

static ssize_t take_context(void **context, ssize_t status) {
    for (int word = 0; status == 0 && word < context_words(); word++) {
        REQUIRE(context[word] != IN_USE);
        context[word] = IN_USE;
    }
    return status;
}

static ssize_t receive(struct fid_ep *ep, void *start, size_t len, void *region, fi_addr_t peer, void *context) {
    return admit(start, len, region, FI_RECV) ? take_context(context, msg_ops->recv(ep, start, len, NULL, peer, context)) : -FI_EAGAIN;
}

static ssize_t send_message(struct fid_ep *ep, const void *start, size_t len, void *region, fi_addr_t peer, void *context) {
    return admit(start, len, region, FI_SEND) ? take_context(context, msg_ops->send(ep, start, len, NULL, peer, context)) : -FI_EAGAIN;
}

static ssize_t inject(struct fid_ep *ep, const void *start, size_t len, fi_addr_t peer) {
    REQUIRE(len <= rules->inject_size);
    return has_room() ? msg_ops->inject(ep, start, len, peer) : -FI_EAGAIN;
}

static ssize_t transfer(struct fid_ep *ep, struct fi_msg_rma message, uint64_t flags, uint64_t access) {
    struct fi_rma_iov there = *message.rma_iov;
    if (!admit(message.msg_iov->iov_base, message.msg_iov->iov_len, message.desc[0], access)) return -FI_EAGAIN;
    REQUIRE(there.key != FI_KEY_NOTAVAIL && (access == FI_READ || flags & FI_DELIVERY_COMPLETE));
    if (rules->mr_mode & FI_MR_VIRT_ADDR) there.addr -= there.key & ADDRESS_BITS;
    REQUIRE(there.addr < 1 << 30);
    struct iovec alias = {alias_of(message.msg_iov->iov_base), message.msg_iov->iov_len};
    REQUIRE(message.desc[0] || !alias.iov_base);
    if (alias.iov_base) message.msg_iov = &alias;
    message.rma_iov = &there, message.desc = (void *[]){NULL};
    ssize_t status = (access == FI_READ ? rma_ops->readmsg : rma_ops->writemsg)(ep, &message, flags);
    *(access == FI_READ ? &reads : &writes) += status == 0;
    return take_context(message.context, status);
}

static ssize_t read_memory(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags) { return transfer(ep, *message, flags, FI_READ); }
static ssize_t write_memory(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags) { return transfer(ep, *message, flags, FI_WRITE); }

static void give_back(void **context) {
    for (int word = 0; context && word < context_words(); word++) {
        REQUIRE(context[word] == IN_USE);
        context[word] = NULL;
    }
}

static ssize_t read_queue(struct fid_cq *cq, void *room, size_t most) {
    static struct fi_cq_msg_entry held[64];
    static int count;
    struct fi_cq_msg_entry *entries = room;
    ssize_t got = cq_ops->read(cq, rules->reorders ? held + count : room, rules->reorders ? 64 - count : most);
    is_full = 0;
    if (rules->reorders && (count += got > 0 ? got : 0)) {
        int pick = rand_r(&seed) % count;
        entries[0] = held[pick], held[pick] = held[--count], got = 1;
    }
    for (int at = 0; at < got; at++) give_back(entries[at].op_context);
    return got;
}

static ssize_t read_error(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags) {
    ssize_t got = cq_ops->readerr(cq, entry, flags);
    if (got > 0) give_back(entry->op_context);
    return got;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context) {
    if (attr->wait_obj != FI_WAIT_NONE && !rules->has_wait_fd) return -FI_ENOSYS;
    REQUIRE(attr->format == FI_CQ_FORMAT_MSG && domain_ops->cq_open(domain, attr, cq, context) == 0);
    COPY_TABLE((*cq)->ops, cq_ops);
    (*cq)->ops->read = read_queue, (*cq)->ops->readerr = read_error;
    return 0;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **made, void *context) {
    REQUIRE(domain_ops->endpoint(domain, real_info, made, context) == 0);
    struct fid_ep *ep = the_endpoint = *made;
    COPY_TABLE(ep->msg, msg_ops), COPY_TABLE(ep->rma, rma_ops);
    *ep->msg = (struct fi_ops_msg){.recv = receive, .send = send_message, .inject = inject};
    *ep->rma = (struct fi_ops_rma){.readmsg = read_memory, .writemsg = write_memory};
    return ep->atomic = NULL, 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **made, void *context) {
    REQUIRE(fabric_ops->domain(fabric, real_info, made, context) == 0);
    COPY_TABLE((*made)->ops, domain_ops), COPY_TABLE((*made)->mr, mr_ops);
    (*made)->ops->cq_open = open_queue, (*made)->ops->endpoint = open_endpoint, (*made)->mr->regattr = make_region;
    return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **made, void *context) {
    REQUIRE(REAL(fi_fabric)(real_info->fabric_attr, made, context) == 0);
    COPY_TABLE((*made)->ops, fabric_ops);
    return (*made)->ops->domain = open_domain, 0;
}

/* Comes before the real library is loaded, which reads the variable. */
__attribute__((constructor)) static void choose_rules(void) {
    for (rules = all_rules; strncmp(rules->name, getenv("FI_PROVIDER"), 3);) rules++;
    setenv("FI_PROVIDER", "tcp,ofi_rxm", 1);
}

__attribute__((destructor)) static void report(void) {
    if (the_endpoint) printf("reads %ld writes %ld regions %ld\n", reads, writes, regions - !!(rules->mr_mode & FI_MR_LOCAL));
    if (device_regions) printf("it has had device memory\n");
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints, struct fi_info **list) {
    int is_tolerated = (hints->mode & rules->mode) == rules->mode && (hints->domain_attr->mr_mode & rules->mr_mode) == rules->mr_mode;
    if (!is_tolerated || hints->tx_attr->msg_order || hints->caps & FI_ATOMIC) return -FI_ENODATA;
    if (hints->caps & FI_HMEM && !(rules->takes_devices && hints->domain_attr->mr_mode & FI_MR_HMEM)) return -FI_ENODATA;
    struct fi_info plain = *hints;
    plain.caps &= ~FI_HMEM;
    REQUIRE(REAL(fi_getinfo)(version, "127.0.0.1", NULL, FI_SOURCE, &plain, &real_info) == 0);
    struct fi_info *info = *list = fi_dupinfo(real_info);
    real_info->tx_attr->op_flags = 0;
    info->fabric_attr->prov_name = strdup(rules->name), info->mode = rules->mode, info->caps |= hints->caps & FI_HMEM;
    info->domain_attr->mr_mode = rules->mr_mode, info->domain_attr->mr_key_size = rules->key_size;
    info->tx_attr->inject_size = rules->inject_size, info->ep_attr->max_msg_size = rules->max_msg_size;
    return 0;
}

struct fi_info *fi_dupinfo(const struct fi_info *info) { return REAL(fi_dupinfo)(info); }
void fi_freeinfo(struct fi_info *info) { REAL(fi_freeinfo)(info); }
const char *fi_strerror(int error) { return REAL(fi_strerror)(error); }
