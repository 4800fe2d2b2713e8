// The memory for the records of the race check. It grows as needed, and is freed when the launch ends.

enum { CHUNK_BYTES = 256 << 10 };

typedef struct Chunk {
  struct Chunk *older;
  u64 size, used;
  _Alignas(16) u8 bytes[];
} Chunk;

static Chunk *latest_chunk;
static u64 arena_size;

static void add_chunk(u64 size) {
  arena_size += size;
  Chunk *chunk = arena_size > dispatch->race_memory ? nullptr : aligned_alloc(alignof(Chunk), sizeof *chunk + size);
  if (!chunk) abandon(RACE_MEMORY_FULL);
  *chunk = (Chunk){.older = latest_chunk, .size = size};
  POISON(chunk->bytes, size);
  latest_chunk = chunk;
}

// Returns `size` bytes of zeros. Ends the launch if the race check would need more memory than it may have.
static void *allocate(u64 size) {
  u64 padded_size = size + -size % alignof(Chunk) + GAP;
  if (!latest_chunk || latest_chunk->used + padded_size > latest_chunk->size) add_chunk(MAX(padded_size, CHUNK_BYTES));
  u8 *start = latest_chunk->bytes + latest_chunk->used;
  latest_chunk->used += padded_size;
  UNPOISON(start, size);
  return memset(start, 0, size);
}

// Returns a copy of a value in the arena.
#define KEEP(...) ((typeof(__VA_ARGS__) *)memcpy(allocate(sizeof(__VA_ARGS__)), &(__VA_ARGS__), sizeof(__VA_ARGS__)))

static void free_arena(void) {
  while (latest_chunk) {
    Chunk *chunk = latest_chunk;
    latest_chunk = chunk->older;
    UNPOISON(chunk->bytes, chunk->size);
    free(chunk);
  }
  arena_size = 0;
}
