/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Clearing a bit and then looking again would hide a whole subtree while the clearer is stalled. So
 * a clearer looks first: it raises DOUBT, reads the truth, and clears the bit only if the word is
 * still the same. A setter that sees DOUBT changes the word; one that sees its bit and no
 * HINT_DOUBT need not write, since any later clearer will read the truth after it.
 */
#include "arena/hint.h"

static _Atomic uint64_t *word_of(const struct hints *hints, unsigned level, unsigned set,
                                 size_t index)
{
    return &hints->words[level][index / 32 * hints->sets + set];
}

size_t hsl_hints_format(struct hints *hints, void *memory, unsigned sets, size_t indices)
{
    size_t bytes = 0;

    *hints = (struct hints){.sets = sets};
    for (;; hints->top++) {
        indices = divide_up(indices, 32);
        hints->words[hints->top] = (void *)((uintptr_t)memory + bytes);
        hints->width[hints->top] = (uint32_t)indices;
        bytes += align_up(indices * sets * sizeof(uint64_t), CACHE_LINE);
        if (indices == 1)
            return bytes;
    }
}

void hsl_hint_set(const struct hints *hints, unsigned set, size_t index)
{
    /* Every level, even above a bit that was set already: its setter may have stalled. */
    for (unsigned level = 0; level <= hints->top; level++, index /= 32) {
        _Atomic uint64_t *word = word_of(hints, level, set, index);
        uint64_t bit = (uint64_t)1 << index % 32;
        uint64_t seen = atomic_load(word);

        while ((seen & (bit | HINT_DOUBT)) != bit &&
               !atomic_compare_exchange_weak(
                   word, &seen, (seen & bit ? seen & ~HINT_DOUBT : seen | bit) + HINT_VERSION))
            continue;
    }
}

/* Above the leaves `truth` is NULL: there it is that the word below has a bit set. */
static void clear_from(const struct hints *hints, unsigned level, unsigned set, size_t index,
                       hint_truth *truth, const void *context)
{
    for (; level <= hints->top; level++, index /= 32, truth = NULL) {
        _Atomic uint64_t *word = word_of(hints, level, set, index);
        uint64_t bit = (uint64_t)1 << index % 32;
        uint64_t seen = atomic_load(word);

        for (;;) {
            if (!(seen & bit))
                return;
            if (!(seen & HINT_DOUBT) &&
                !atomic_compare_exchange_weak(word, &seen, seen | HINT_DOUBT))
                continue;
            seen |= HINT_DOUBT;
            if (truth != NULL
                    ? truth(context, set, index)
                    : (uint32_t)atomic_load(word_of(hints, level - 1, set, index * 32)) != 0)
                return;
            if (atomic_compare_exchange_weak(word, &seen, (seen & ~bit) + HINT_VERSION))
                break;
        }
        if ((uint32_t)seen != bit)
            return;
    }
}

void hsl_hint_clear(const struct hints *hints, unsigned set, size_t index, hint_truth *truth,
                    const void *context)
{
    clear_from(hints, 0, set, index, truth, context);
}

size_t hsl_hint_next(const struct hints *hints, unsigned set, size_t from)
{
    unsigned level = from == 0 ? hints->top : 0;
    size_t index = from;

    while (index / 32 < hints->width[level]) {
        uint32_t mask = (uint32_t)atomic_load(word_of(hints, level, set, index));
        uint32_t rest = mask & UINT32_MAX << index % 32;

        if (rest != 0) {
            index = align_down(index, 32) + (unsigned)__builtin_ctz(rest);
            if (level == 0)
                return index;
            level--;
            index *= 32;
        } else if (level == hints->top) {
            break;
        } else {
            level++;
            if (mask == 0) /* a late setter may have left the bit above an empty word */
                clear_from(hints, level, set, index / 32, NULL, NULL);
            index = index / 32 + 1;
        }
    }
    return HINT_NONE;
}
