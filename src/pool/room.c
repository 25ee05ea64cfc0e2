/* SPDX-License-Identifier: BSD-3-Clause */
#include "pool/room.h"

/* What the free runs seen so far would hold. */
struct room {
    const struct pool_shape *shape;
    size_t objects;
    size_t slabs; /* that those objects take */
};

static void add_run(struct room *room, size_t start, size_t end)
{
    const struct pool_shape *shape = room->shape;
    size_t wanted = shape->count - room->objects;

    start = min_size(align_up(start, shape->align), end);

    size_t fitting = min_size((end - start) * SLAB_BYTES / shape->stride, wanted);

    if (!shape->one_range || fitting == wanted) {
        room->objects += fitting;
        room->slabs += divide_up(fitting * shape->stride, SLAB_BYTES);
    }
}

/* The arena gives a run across superslabs only if it is longer than one. */
static void add_free_slabs(struct room *room, size_t start, size_t end)
{
    const struct pool_shape *shape = room->shape;
    size_t least = shape->one_range ? shape->count * shape->stride : shape->stride;
    bool holds_superslab = align_up(start, SUPERSLAB_SLABS) + SUPERSLAB_SLABS <= end;

    if (!shape->within_page && (holds_superslab || least > SUPERSLAB_BYTES)) {
        add_run(room, start, end);
        return;
    }
    for (size_t next; start < end; start = next) {
        next = min_size(align_up(start + 1, SUPERSLAB_SLABS), end);
        add_run(room, start, next);
    }
}

bool hsl_pool_has_room(const struct arena *arena, const struct pool_shape *shape,
                       size_t other_slabs)
{
    struct room room = {.shape = shape};

    FOR_EACH_REGION(region, arena) {
        for (size_t slab = region->first_slab;
             slab < region->end_slab && room.objects < shape->count; slab++) {
            size_t start = slab;

            while (slab < region->end_slab && slab_is_free(region, slab))
                slab++;
            add_free_slabs(&room, start, slab);
        }
    }
    return room.objects == shape->count && room.slabs + other_slabs <= hsl_arena_free_slabs(arena);
}
