/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each change reads what it needs first, and then swaps a head. The version makes the swap fail if
 * anything that was read may have changed. A stale link is still a valid place.
 */
#include "pool/pile.h"

#define NARROW_WORDS 2u
#define WIDE_WORDS (WIDE_OBJECTS + 1u)
#define WIDE_LEAST 4    /* objects that are worth a wide cell */
#define WIDE_SLACK 8    /* wide cells beyond those that a full pile needs */
#define CELLS_A_STEP 32 /* for one swap */

static bool is_wide(const struct pile *pile, uint32_t place)
{
    return place >= pile->wide_from;
}

static uint32_t cell_of(const struct pile *pile, uint32_t place)
{
    return place & -(is_wide(pile, place) ? WIDE_WORDS : NARROW_WORDS);
}

static _Atomic uint64_t *word_at(const struct pile *pile, uint32_t place)
{
    return table_word(&pile->words, place);
}

/* Publishes the cells written before it, and acquires those of the swap before. */
static bool swap(_Atomic uint64_t *head, uint64_t *seen, uint32_t place)
{
    return atomic_compare_exchange_weak(head, seen, ((*seen >> 32) + 1) << 32 | place);
}

static size_t size_at(const struct pile *pile, uint32_t place)
{
    uint32_t cell = cell_of(pile, place);

    return (PEEK(*word_at(pile, cell)) >> 32) + (place - cell);
}

static size_t take_spares(struct pile *pile, bool wide, uint32_t *cells, size_t wanted)
{
    uint64_t seen = atomic_load(&pile->spare[wide]);
    uint32_t next;
    size_t count;

    do {
        if ((next = (uint32_t)seen) == 0)
            return 0;
        for (count = 0; count < min_size(wanted, CELLS_A_STEP) && next != 0; count++) {
            cells[count] = next;
            /* If another thread has filled the cell meanwhile, its link names an object. */
            next = cell_of(pile, (uint32_t)PEEK(*word_at(pile, next)));
        }
    } while (!swap(&pile->spare[wide], &seen, next));
    return count;
}

static void give_spares(struct pile *pile, const uint32_t *cells, size_t count)
{
    for (size_t first = 0, last; first < count; first = last + 1) {
        bool wide = is_wide(pile, cells[first]);
        uint64_t seen = atomic_load(&pile->spare[wide]);

        for (last = first; last + 1 < count && is_wide(pile, cells[last + 1]) == wide; last++)
            POKE(*word_at(pile, cells[last]), cells[last + 1]);
        do {
            POKE(*word_at(pile, cells[last]), (uint32_t)seen);
        } while (!swap(&pile->spare[wide], &seen, cells[first]));
    }
}

/* Returns how many it pushed: 0 if no cell of that kind is spare. */
static size_t push_some(struct pile *pile, bool wide, void *const *objects, size_t count)
{
    uint32_t cells[CELLS_A_STEP], place;
    size_t width = wide ? WIDE_OBJECTS : 1;
    size_t used = take_spares(pile, wide, cells, wide ? divide_up(count, WIDE_OBJECTS) : count);

    if (used == 0)
        return 0;
    count = min_size(count, used * width);
    for (size_t i = 0; i < used; i++)
        words_store(word_at(pile, cells[i]) + 1, objects + i * width,
                    min_size(width, count - i * width));

    uint64_t seen = atomic_load(&pile->top);

    do {
        uint64_t beneath = size_at(pile, place = (uint32_t)seen);

        for (size_t i = 0; i < used; i++) {
            POKE(*word_at(pile, cells[i]), (beneath + i * width) << 32 | place);
            place = cells[i] + (uint32_t)min_size(width, count - i * width);
        }
    } while (!swap(&pile->top, &seen, place));
    return count;
}

bool hsl_pile_push(struct pile *pile, void *const *objects, size_t count)
{
    while (count > 0) {
        size_t pushed = count >= WIDE_LEAST ? push_some(pile, true, objects, count) : 0;

        if (pushed == 0 && (pushed = push_some(pile, false, objects, count)) == 0)
            return false;
        objects += pushed;
        count -= pushed;
    }
    return true;
}

/* The top may stop inside a cell, so a thread never holds more than it asked for. */
static size_t take_some(struct pile *pile, void **end, size_t wanted)
{
    uint64_t seen = atomic_load(&pile->top);
    uint32_t emptied[CELLS_A_STEP], place;
    size_t taken, cells;

    do {
        if ((place = (uint32_t)seen) == 0)
            return 0;
        for (taken = cells = 0; taken < wanted && cells < CELLS_A_STEP && place != 0;) {
            uint32_t cell = cell_of(pile, place);
            size_t count = min_size(place - cell, wanted - taken);

            taken += count;
            place -= (uint32_t)count;
            words_load(end - taken, word_at(pile, place) + 1, count);
            if (place == cell) {
                emptied[cells++] = cell;
                place = (uint32_t)PEEK(*word_at(pile, cell));
            }
        }
    } while (!swap(&pile->top, &seen, place));
    give_spares(pile, emptied, cells);
    return taken;
}

size_t hsl_pile_take(struct pile *pile, void **end, size_t wanted)
{
    size_t taken = 0, more;

    while (taken < wanted && (more = take_some(pile, end - taken, wanted - taken)) != 0)
        taken += more;
    return taken;
}

size_t hsl_pile_size(const struct pile *pile)
{
    return size_at(pile, (uint32_t)atomic_load(&pile->top));
}

static void format_spares(struct pile *pile, uint32_t from, uint32_t end, uint32_t step)
{
    for (uint32_t cell = from; cell < end; cell += step)
        POKE(*word_at(pile, cell), cell + step < end ? cell + step : 0);
    POKE(pile->spare[is_wide(pile, from)], from);
}

/* Cell 0 is the floor: nothing lies in it or beneath it. */
static size_t narrow_words(size_t capacity)
{
    return align_up((capacity + 1) * NARROW_WORDS, WIDE_WORDS);
}

size_t hsl_pile_words(size_t capacity)
{
    return narrow_words(capacity) + (capacity / WIDE_OBJECTS + WIDE_SLACK) * WIDE_WORDS;
}

bool hsl_pile_format(struct pile *pile, size_t capacity, carver *carve, void *context)
{
    size_t wide_from = narrow_words(capacity), end = hsl_pile_words(capacity);

    if (!table_format(&pile->words, end, carve, context))
        return false;
    pile->wide_from = (uint32_t)wide_from;
    POKE(*word_at(pile, 0), 0);
    POKE(pile->top, 0);
    format_spares(pile, NARROW_WORDS, (uint32_t)wide_from, NARROW_WORDS);
    format_spares(pile, (uint32_t)wide_from, (uint32_t)end, WIDE_WORDS);
    return true;
}
