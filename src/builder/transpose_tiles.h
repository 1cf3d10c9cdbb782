// The vector kernels of transpose.c, which includes this once for each vector width after defining
// VECTOR_BYTES, NAME(name), TARGET, GATHER and the ZIP orders.
//
// A tile takes two steps. The first weaves rows together until the elements are 32-bit words, into
// a buffer whose rows do not collide in the cache as a tensor's planes may. The second transposes
// the words. Each step moves whole cache lines on one side and prefetches the other side.

#define VECTOR NAME(u8)
typedef uint8_t NAME(u8) __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t NAME(u16) __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t NAME(u32) __attribute__((vector_size(VECTOR_BYTES)));

#define ZIP(type, order) ((VECTOR)__builtin_shufflevector((NAME(type))a, (NAME(type))b, order))

// Riffles the first half of the vectors with the second, within each 16-byte lane. Of the N
// elements in those lanes, each round moves the one at index i to 2 * i modulo N - 1.
TARGET INLINE void NAME(weave)(VECTOR *vectors, size_t count, size_t rounds, size_t element) {
    UNROLLED(round, rounds) {
        VECTOR woven[6];
        UNROLLED(i, count / 2) {
            VECTOR a = vectors[i], b = vectors[i + count / 2];
            woven[2 * i] = element == 1   ? ZIP(u8, ZIP_8(0))
                           : element == 2 ? ZIP(u16, ZIP_16(0))
                                          : ZIP(u32, ZIP_32(0));
            woven[2 * i + 1] = element == 1   ? ZIP(u8, ZIP_8(8))
                               : element == 2 ? ZIP(u16, ZIP_16(4))
                                              : ZIP(u32, ZIP_32(2));
        }
        UNROLLED(i, count) vectors[i] = woven[i];
    }
}

TARGET INLINE void NAME(read_tile)(const tile *t, char *words, hint ahead) {
    size_t group = 4 / t->element, step = TSW_MIN(t->width, LINE), done = 0;
    for (size_t row = 0; row < t->height / 4; row++) {
        const char *from = t->from + row * group * t->from_stride;
        for (size_t x = 0; x < t->width; x += step, done += group * step) {
            prefetch(ahead, t->height, done, group * step);
            UNROLLED(k, step / VECTOR_BYTES) {
                VECTOR vectors[4];
                size_t at = x + k * VECTOR_BYTES;
                UNROLLED(i, group) {
                    memcpy(&vectors[i], from + i * t->from_stride + at, VECTOR_BYTES);
                }
                NAME(weave)(vectors, group, group / 2, t->element);
                VECTOR *to = (VECTOR *)(words + row * word_stride(t) + at * group);
                UNROLLED(i, group) to[i] = vectors[i];
            }
        }
    }
}

TARGET INLINE void NAME(write_tile)(const tile *t, const char *words, hint ahead) {
    size_t group = 4 / t->element, step = TSW_MIN(t->height, LINE), done = 0;
    size_t lanes = VECTOR_BYTES / 16, stride = word_stride(t);
    for (size_t quad = 0; quad < t->width * group / 16; quad++) {
        // Where weaving lane by lane left these four columns.
        size_t within = quad % (lanes * group);
        const char *from = words + (quad - within + within % group * lanes + within / group) * 16;
        for (size_t x = 0; x < t->height; x += step, done += 4 * step) {
            prefetch(ahead, t->width, done, 4 * step);
            VECTOR vectors[LINE / VECTOR_BYTES][4];
            UNROLLED(k, step / VECTOR_BYTES) {
                UNROLLED(i, 4) {
                    const char *at = from + (x / 4 + k * 4 * lanes + i) * stride;
                    vectors[k][i] = (VECTOR)GATHER(at, at + 4 * stride);
                }
                NAME(weave)(vectors[k], 4, 2, 4);
            }
            UNROLLED(i, 4) {
                char *to = t->to + (quad * 4 + i) * t->to_stride + x;
                UNROLLED(k, step / VECTOR_BYTES) {
                    memcpy(to + k * VECTOR_BYTES, &vectors[k][i], VECTOR_BYTES);
                }
                __asm__ volatile("" ::: "memory"); // Keeps the stores to one line together.
            }
        }
    }
}

// The inner loop crosses the shorter axis, so that the contiguous side is walked nearly in order.
TARGET INLINE void NAME(cover)(const matrix *m, size_t height, size_t width, size_t element) {
    _Alignas(LINE) char words[WORD_BUFFER_BYTES];
    tile t = {m->to, m->from, m->rows * element, m->columns * element, height, width, element};
    size_t y = 0, x = 0, tile_bytes = height * width / element;
    size_t ahead = TSW_MIN(m->rows, m->columns) * RUN, last = m->rows * t.from_stride - tile_bytes;
    bool banded = ahead > tile_bytes && ahead <= BAND_BYTES && ahead % tile_bytes == 0;
    for (bool more = true; more;) {
        more = height > width
                   ? advance(&x, width, t.from_stride) || advance(&y, height, t.to_stride)
                   : advance(&y, height, t.to_stride) || advance(&x, width, t.from_stride);
        const char *next = m->from + y * m->columns + x;
        hint to = {t.to, t.to_stride}, from = {next, t.from_stride};
        // Asking for the next band in address order lets the processor's own prefetcher run ahead.
        if (banded && height > width) from = (hint){m->from + TSW_MIN(ahead, last), width};
        if (banded && height < width) to = (hint){m->to + TSW_MIN(ahead, last), height};
        ahead += tile_bytes;
        NAME(read_tile)(&t, words, to);
        NAME(write_tile)(&t, words, from);
        t.from = next;
        t.to = m->to + x * m->rows + y;
    }
}

// Uses tiles of `along` by `across` bytes, unless too much of them would overlap.
TARGET INLINE bool NAME(tiled)(const matrix *m, size_t along, size_t across, size_t element) {
    size_t shorter = TSW_MIN(m->rows, m->columns) * element;
    if (across < VECTOR_BYTES || shorter < across || TSW_MAX(m->rows, m->columns) * element < along)
        return false;
    if (across > VECTOR_BYTES && tsw_round_up(shorter, across) > shorter + shorter / 4)
        return false;
    if (m->rows > m->columns)
        NAME(cover)(m, along, across, element);
    else
        NAME(cover)(m, across, along, element);
    return true;
}

// Splits three channels into planes, which compilers do poorly by themselves. With P pixels in the
// lanes, log2(P) rounds take index 3 * pixel + channel to P * channel + pixel.
TARGET INLINE bool NAME(split_three)(const matrix *m, size_t element) {
    size_t stride = m->rows * element, step = (size_t)2 * VECTOR_BYTES, x = 0;
    if (m->columns != 3 || stride < step) return false;
    do {
        VECTOR vectors[6];
        UNROLLED(i, 6) {
            const char *at = m->from + 3 * (x + i / 3 * VECTOR_BYTES) + i % 3 * 16;
            vectors[i] = (VECTOR)GATHER(at, at + 48);
        }
        NAME(weave)(vectors, 6, 5 - element / 2, element);
        UNROLLED(i, 6) {
            memcpy(m->to + i / 2 * stride + x + i % 2 * VECTOR_BYTES, &vectors[i], VECTOR_BYTES);
        }
    } while (advance(&x, step, stride));
    return true;
}

// Tiles that cross 32 planes are the fastest. With many channels, they must also take whole cache
// lines of each pixel.
TARGET INLINE bool NAME(sized)(const matrix *m, size_t element) {
    return NAME(split_three)(m, element) || few_channels(m, 2, element) ||
           few_channels(m, 3, element) || few_channels(m, 4, element) ||
           (element == 1 && few_channels(m, 8, element)) ||
           (element == 4 && NAME(tiled)(m, RUN, (size_t)2 * LINE, element)) ||
           ((element > 1 || TSW_MIN(m->rows, m->columns) > LINE) &&
            NAME(tiled)(m, RUN, LINE, element)) ||
           NAME(tiled)(m, RUN, 32, element) || NAME(tiled)(m, RUN, 16, element) ||
           NAME(tiled)(m, VECTOR_BYTES, VECTOR_BYTES, element);
}

// False for a matrix that no kernel suits.
TARGET static bool NAME(transpose)(matrix m, size_t element) {
    switch (element) {
    case 1: return NAME(sized)(&m, 1);
    case 2: return NAME(sized)(&m, 2);
    case 4: return NAME(sized)(&m, 4);
    default: return false;
    }
}

#undef VECTOR
#undef ZIP
#undef VECTOR_BYTES
#undef NAME
#undef TARGET
#undef GATHER
#undef ZIP_8
#undef ZIP_16
#undef ZIP_32
