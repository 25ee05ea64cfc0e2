/* SPDX-License-Identifier: BSD-3-Clause */
/* The model's budgets. Their objects are freed and resized with all the others. */
#include <errno.h>

#include "heap/budget.h"
#include "heap/object.h"
#include "judge.h"

static struct model_budget *model_of(const struct hsl_budget *budget)
{
    struct model_budget *self = model.budgets;

    while (self->budget != budget)
        self++;
    return self;
}

static size_t charges_of(const struct hsl_budget *budget)
{
    size_t bytes = 0;

    for (size_t i = 0; i < model.objects.count; i++) {
        if (model.objects.at[i]->budget == budget)
            bytes += rig_charge(model.heap, model.objects.at[i]->item.at);
    }
    return bytes;
}

void model_budgets_audit(void)
{
    for (const struct model_budget *self = model.budgets; self < model.budgets + MODEL_BUDGETS;
         self++) {
        verify(self->budget == NULL || hsl_budget_used(self->budget) == charges_of(self->budget),
               "a budget counts %zu bytes, and its objects have %zu", hsl_budget_used(self->budget),
               charges_of(self->budget));
    }
}

void model_budget_verify_within(const struct hsl_budget *budget)
{
    verify(charges_of(budget) <= model_of(budget)->limit, "a budget of %zu bytes has given %zu",
           model_of(budget)->limit, charges_of(budget));
}

bool model_budget_refused(const struct hsl_budget *budget, size_t size, size_t align, size_t count)
{
    struct model_budget *self = model_of(budget);
    uint64_t before = self->refusals;
    struct request request = {.size = size, .align = align, .budget = budget_of(budget)};
    size_t asked = min_size(hsl_object_granules(model.heap, &request), GIB) * GRANULE * count;

    self->refusals = (uint64_t)PEEK(budget_of(budget)->refusals);
    verify(self->refusals == before || hsl_budget_used(budget) + asked >= self->limit / 10 * 9,
           "a budget of %zu bytes refused %zu, with %zu used", self->limit, asked,
           hsl_budget_used(budget));
    return self->refusals != before;
}

static void enter(struct hsl_budget *budget, void *object, size_t size, size_t align, int node)
{
    struct live *live = accept(object, size, align, node);

    live->budget = budget;
    live->resized = true; /* without a budget, it may be of another class */
}

static void allocate(struct hsl_budget *budget)
{
    struct hsl_lcore *lcore = draw_lcore();
    size_t size = draw_size(), align = draw(2) == 0 ? draw_align() : CACHE_LINE;
    bool zeroed = lcore != NULL && size < 64 * KIB && draw(4) == 0;
    char *object = lcore == NULL ? hsl_heap_budget_alloc(model.heap, budget, size, align)
                   : zeroed      ? hsl_budget_zalloc(lcore, budget, size, align)
                                 : hsl_budget_alloc_aligned(lcore, budget, size, align);
    bool refused = model_budget_refused(budget, size, align, 1);

    if (object != NULL) {
        verify(!refused, "a call that succeeded counts as refused");
        verify_zero(object, zeroed ? size : 0);
        enter(budget, object, size, align, lcore != NULL ? node_for(lcore) : HSL_NODE_ANY);
        model_budget_verify_within(budget);
    } else if (!refused && lcore != NULL) {
        verify_no_room(max_size(size, CACHE_LINE), align, node_for(lcore));
    }
}

static void allocate_bulk(struct hsl_budget *budget)
{
    struct hsl_lcore *lcore = draw_lcore();
    size_t size = draw_size(), align = draw(2) == 0 ? 16 : CACHE_LINE;
    size_t count = min_size(draw(MAX_BULK), MAX_LIVE - model.objects.count);
    void *objects[MAX_BULK];

    if (lcore == NULL || count == 0)
        return;
    count = min_size(count, 1 + MIB / max_size(size, 1));

    int result = hsl_budget_alloc_bulk(lcore, budget, size, align, objects, count);
    bool refused = model_budget_refused(budget, size, align, count);

    verify(refused ? result == -EDQUOT : result == 0 || result == -ENOMEM,
           "a bulk allocation returned %d", result);
    for (size_t i = 0; result == 0 && i < count; i++)
        enter(budget, objects[i], size, align, node_for(lcore));
    if (result == 0)
        model_budget_verify_within(budget);
}

static size_t draw_limit(void)
{
    return draw(256) << draw(18);
}

/* It may get the id, and so the address, of one that was destroyed and has no objects left. */
static void create(struct model_budget *self)
{
    size_t limit = draw_limit();
    struct hsl_error error;
    struct hsl_budget *budget = hsl_budget_create(model.heap, NULL, limit, &error);

    verify(budget != NULL || error.code == ENOMEM, "%s", error.message);
    if (budget == NULL)
        return;
    verify(charges_of(budget) == 0, "a new budget has the objects of an old one");
    for (struct model_budget *old = model.budgets; old < model.budgets + MODEL_BUDGETS; old++)
        old->budget = old->budget != budget ? old->budget : NULL;
    *self = (struct model_budget){.budget = budget, .limit = limit};
}

void model_budget_step(void)
{
    struct model_budget *self = &model.budgets[draw(MODEL_BUDGETS)];
    size_t choice = draw(64);

    if (self->budget == NULL || self->destroyed) {
        /* Seldom, so that a heap also runs without budgets for a while. */
        if (choice < 4 && (self->budget == NULL || charges_of(self->budget) == 0))
            create(self);
    } else if (choice == 0) {
        hsl_budget_close(self->budget, model.heap->pid);
        self->destroyed = true;
    } else if (choice < 4) {
        hsl_budget_set_limit(self->budget, self->limit = draw_limit());
    } else if (choice < 12) {
        allocate_bulk(self->budget);
    } else if (model.objects.count < MAX_LIVE) {
        allocate(self->budget);
    }
}
