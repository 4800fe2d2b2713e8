// Stands in for the zlib and zstd that LLVM's library is linked to; see disassembler.py.

#define UNUSED(name) void name(void) { __builtin_trap(); }
UNUSED(compress2) UNUSED(compressBound) UNUSED(crc32) UNUSED(uncompress)
UNUSED(ZSTD_CCtx_setParameter) UNUSED(ZSTD_compress2) UNUSED(ZSTD_compressBound) UNUSED(ZSTD_createCCtx)
UNUSED(ZSTD_decompress) UNUSED(ZSTD_freeCCtx) UNUSED(ZSTD_getErrorName) UNUSED(ZSTD_isError)
