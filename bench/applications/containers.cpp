/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * std::pmr containers on hsl::memory_resource, on the default resource (which is new and delete,
 * and so the row's malloc), or on the standard library's pool.
 */
#include <list>
#include <sys/resource.h>
#include <unordered_map>

#include <hugeslab/hugeslab.hpp>

#include "adapters/heap.h"
#include "application.h"
#include "random.h"

namespace
{

constexpr uint64_t ROUND = 1024;

std::pmr::memory_resource *resource_of(const plan *plan)
{
    if (plan->allocator.ours) {
        heap_open(plan);
        return new hsl::memory_resource(static_cast<hsl_lcore *>(heap_attach()));
    }
    if (strcmp(plan->allocator.name, "pmr-pool") == 0)
        return new std::pmr::unsynchronized_pool_resource;
    return std::pmr::get_default_resource();
}

/* Erases a random key and inserts a new one. */
struct map_work {
    std::pmr::unordered_map<uint64_t, uint64_t> items;
    using place = uint64_t;

    place insert(size_t slot, uint64_t random)
    {
        return items.emplace(random, slot).first->first;
    }

    uint64_t erase(place key)
    {
        return items.extract(key).mapped();
    }
};

/* Erases a random element and appends a new one, as an LRU list does. */
struct list_work {
    std::pmr::list<uint64_t> items;
    using place = std::pmr::list<uint64_t>::iterator;

    place insert(size_t slot, uint64_t)
    {
        return items.insert(items.end(), slot);
    }

    uint64_t erase(place element)
    {
        uint64_t slot = *element;

        items.erase(element);
        return slot;
    }
};

template <typename Work> struct runner {
    static inline Work *work;
    static inline typename Work::place *places;
    static inline uint64_t state;

    static void open(const plan *plan)
    {
        size_t live = plan->workload.live;

        work = new Work{decltype(Work::items)(resource_of(plan))};
        places = static_cast<typename Work::place *>(harness_alloc(live * sizeof(*places)));
        state = plan->seed;
        for (size_t slot = 0; slot < live; slot++)
            places[slot] = work->insert(slot, state = random_next(state));
        replace(live, 4 * live);
    }

    static void replace(size_t live, uint64_t pairs)
    {
        uint64_t random = state;

        for (; pairs > 0; pairs--) {
            random = random_next(random);
            size_t slot = random_slot(random, live);

            if (work->erase(places[slot]) != slot)
                worker_corrupted();
            places[slot] = work->insert(slot, random);
        }
        state = random;
    }

    static void run(size_t live, uint64_t ns, sample *sample)
    {
        uint64_t faults = faults_of(RUSAGE_THREAD);
        uint64_t start = clock_ns();
        uint64_t elapsed = 0;

        for (sample->pairs = 0; elapsed <= ns; elapsed = clock_ns() - start) {
            replace(live, ROUND);
            sample->pairs += ROUND;
        }
        sample->ns_per_pair = static_cast<double>(elapsed) / static_cast<double>(sample->pairs);
        sample->faults = faults_of(RUSAGE_THREAD) - faults;
    }

    static void measure(const plan *plan, sample *sample)
    {
        void *first = const_cast<void *>(static_cast<const void *>(&*work->items.begin()));

        sample_note_memory(sample, &first, 1);
        run(plan->workload.live, plan->run_ns / 4, sample);
        run(plan->workload.live, plan->run_ns, sample);
    }
};

__attribute__((constructor)) void containers_register()
{
    static application map = {"map", runner<map_work>::open, runner<map_work>::measure, nullptr};
    static application list = {"list", runner<list_work>::open, runner<list_work>::measure,
                               nullptr};

    application_register(&map);
    application_register(&list);
}

} // namespace
