// Stubs for the zlib and zstd functions that LLVM's library is linked to; see disassembler.py.

#define STUB(name) void name(void) { __builtin_trap(); }

STUB(compress2)
STUB(compressBound)
STUB(crc32)
STUB(uncompress)
STUB(ZSTD_CCtx_setParameter)
STUB(ZSTD_compress2)
STUB(ZSTD_compressBound)
STUB(ZSTD_createCCtx)
STUB(ZSTD_decompress)
STUB(ZSTD_freeCCtx)
STUB(ZSTD_getErrorName)
STUB(ZSTD_isError)
