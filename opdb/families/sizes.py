"""The sizes that every family tries. Few and shared, since JAX compiles once for each shape."""

SHORT = 67  # two vectors of 32 and a tail
MEDIUM = 4099
LONG = 2**16 + 67  # past 16-bit indices, and past the largest float16 as a count
VERY_LONG = 2**20 + 5

# Both sides of vector, warp, tile and block boundaries.
TILE_EDGES = (1, 2, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257)
BLOCK_EDGES = (513, 768, 1000, 1024, 1025, 2049, 4096, 8193, 2**15 + 1)
