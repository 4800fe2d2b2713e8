// Integer types and small macros. The interpreter includes no header of the host, so that it
// compiles wherever the toolchain's clang does.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64;
typedef int i32;
typedef long i64;

#define AS(type, value) __builtin_bit_cast(type, value)
#define ABS __builtin_elementwise_abs
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(value, least, most) MIN(MAX(value, least), most)
#define LOW_BITS(count) ((1u << (count)) - 1)  // for a count below 32

// For a function whose callers give it constants, or whose call would cost more than its work.
#define INLINE [[gnu::always_inline]] static inline

void *aligned_alloc(u64 alignment, u64 size);
void free(void *);

#define memcmp __builtin_memcmp
#define memcpy __builtin_memcpy
#define memmove __builtin_memmove
#define memset __builtin_memset

// Where several arrays share one allocation, AddressSanitizer gets a poisoned gap after each of them.
#if __has_feature(address_sanitizer)
enum { GAP = 64 };
void __asan_poison_memory_region(const void *, u64);
void __asan_unpoison_memory_region(const void *, u64);
#define POISON __asan_poison_memory_region
#define UNPOISON __asan_unpoison_memory_region
#else
enum { GAP = 0 };
#define POISON(start, size)
#define UNPOISON(start, size)
#endif

// Returns the `bits` bits of `value` that start at bit `shift`.
static inline u64 unsigned_field(u64 value, u32 shift, u32 bits) {
  return value >> shift & (bits < 64 ? (1ul << bits) - 1 : ~0ul);
}

// Returns the same bits as a number with a sign.
static inline i64 signed_field(i64 value, u32 shift, u32 bits) {
  return bits ? (i64)((u64)(value >> shift) << (64 - bits)) >> (64 - bits) : 0;
}
