/* What `mpicc --check` links in place of the thread sanitizer's run-time library. The compiler has
 * every load and store call one of these hooks, which passes on those that touch a watched page. */
#include <stddef.h>
#include <stdint.h>

#define HOOK __attribute__((visibility("hidden")))

const volatile uint32_t *transom_check_pages(void);
void transom_check_access(const volatile void *address, size_t len, _Bool writes, _Bool is_volatile, void *caller);

static const volatile uint32_t *pages;

static inline void see(const volatile void *address, size_t len, int writes, int is_volatile, void *caller) {
    if (!pages || !len) return;
    uintptr_t first = (uintptr_t)address >> 12, last = ((uintptr_t)address + len - 1) >> 12;
    for (uintptr_t page = first; page <= last; page++)
        if (pages[page & 0xffff]) {
            transom_check_access(address, len, writes, is_volatile, caller);
            return;
        }
}

#define CALLER __builtin_return_address(0)

HOOK void __tsan_init(void) { pages = transom_check_pages(); }
HOOK void __tsan_func_entry(void *caller) { (void)caller; }
HOOK void __tsan_func_exit(void *unused) { (void)unused; }
HOOK void __tsan_vptr_read(void *place) { (void)place; }
HOOK void __tsan_vptr_update(void *place, void *table) { (void)place, (void)table; }
HOOK void __tsan_read_range(void *at, size_t len) { see(at, len, 0, 0, CALLER); }
HOOK void __tsan_write_range(void *at, size_t len) { see(at, len, 1, 0, CALLER); }

#define ACCESSES(kind, len, is_volatile)                                                  \
    HOOK void __tsan_##kind##read##len(void *at) { see(at, len, 0, is_volatile, CALLER); } \
    HOOK void __tsan_##kind##write##len(void *at) { see(at, len, 1, is_volatile, CALLER); }
#define SIZE(len) ACCESSES(, len, 0) ACCESSES(unaligned_, len, 0) ACCESSES(volatile_, len, 1) ACCESSES(unaligned_volatile_, len, 1)
SIZE(1) SIZE(2) SIZE(4) SIZE(8) SIZE(16)

/* The linker sends the program's calls of these here. */
#define COPY(name)                                                  \
    void *__real_##name(void *, const void *, size_t);              \
    HOOK void *__wrap_##name(void *to, const void *from, size_t len) { \
        see(from, len, 0, 0, CALLER), see(to, len, 1, 0, CALLER);   \
        return __real_##name(to, from, len);                        \
    }                                                               \
    HOOK void *__tsan_##name(void *, const void *, size_t) __attribute__((alias("__wrap_" #name)));
COPY(memcpy) COPY(memmove)

void *__real_memset(void *, int, size_t);
HOOK void *__wrap_memset(void *to, int byte, size_t len) {
    see(to, len, 1, 0, CALLER);
    return __real_memset(to, byte, len);
}
HOOK void *__tsan_memset(void *, int, size_t) __attribute__((alias("__wrap_memset")));

/* The compiler leaves atomic operations to the hooks. The strongest order serves for any. */
#define ORDER __ATOMIC_SEQ_CST
#define UPDATE(bits, type, name, builtin) \
    HOOK type __tsan_atomic##bits##_##name(volatile type *at, type value, int order) { return (void)order, builtin(at, value, ORDER); }
#define SWAP(bits, type, name)                                                                                \
    HOOK int __tsan_atomic##bits##_##name(volatile type *at, type *expected, type value, int order, int other) { \
        return (void)order, (void)other, __atomic_compare_exchange_n(at, expected, value, 0, ORDER, ORDER);   \
    }
#define ATOMICS(bits, type)                                                                                   \
    HOOK type __tsan_atomic##bits##_load(const volatile type *at, int order) {                                \
        type value = __atomic_load_n(at, ORDER);                                                              \
        return (void)order, see(at, sizeof value, 0, 1, CALLER), value;                                       \
    }                                                                                                         \
    HOOK void __tsan_atomic##bits##_store(volatile type *at, type value, int order) { (void)order, __atomic_store_n(at, value, ORDER); } \
    HOOK type __tsan_atomic##bits##_compare_exchange_val(volatile type *at, type expected, type value, int order, int other) { \
        return (void)order, (void)other, __atomic_compare_exchange_n(at, &expected, value, 0, ORDER, ORDER), expected; \
    }                                                                                                         \
    SWAP(bits, type, compare_exchange_strong) SWAP(bits, type, compare_exchange_weak)                         \
    UPDATE(bits, type, exchange, __atomic_exchange_n) UPDATE(bits, type, fetch_add, __atomic_fetch_add)       \
    UPDATE(bits, type, fetch_sub, __atomic_fetch_sub) UPDATE(bits, type, fetch_and, __atomic_fetch_and)       \
    UPDATE(bits, type, fetch_or, __atomic_fetch_or) UPDATE(bits, type, fetch_xor, __atomic_fetch_xor)         \
    UPDATE(bits, type, fetch_nand, __atomic_fetch_nand)
ATOMICS(8, uint8_t) ATOMICS(16, uint16_t) ATOMICS(32, uint32_t) ATOMICS(64, uint64_t)

HOOK void __tsan_atomic_thread_fence(int order) { (void)order, __atomic_thread_fence(ORDER); }
HOOK void __tsan_atomic_signal_fence(int order) { (void)order; }
