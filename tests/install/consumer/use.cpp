/* SPDX-License-Identifier: BSD-3-Clause */
/* A user's C++ program, which is also the test of hugeslab.hpp. */
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <thread>
#include <unordered_map>

#include <hugeslab/hugeslab.hpp>

#define CHECK(condition) check(condition, #condition)

namespace
{

constexpr std::size_t HEAP_BYTES = 16 << 20;

void check(bool holds, const char *condition)
{
    if (!holds) {
        std::fprintf(stderr, "%s is false\n", condition);
        std::abort();
    }
}

bool refuses(std::pmr::memory_resource &resource, std::size_t size, std::size_t align)
{
    try {
        resource.deallocate(resource.allocate(size, align), size, align);
    } catch (const std::bad_alloc &) {
        return true;
    }
    return false;
}

void check_sizes_and_alignments(std::pmr::memory_resource &resource, hsl_heap *heap)
{
    for (std::size_t align = 1; align <= HSL_MAX_ALIGN; align *= 2) {
        for (std::size_t size : {0, 1, 24, 1000, 70000}) {
            void *object = resource.allocate(size, align);

            CHECK(hsl_heap_owns(heap, object));
            CHECK(reinterpret_cast<std::uintptr_t>(object) % align == 0);
            CHECK(hsl_heap_usable_size(heap, object) >= size);
            resource.deallocate(object, size, align);
        }
    }
    CHECK(refuses(resource, 2 * HEAP_BYTES, 8));
    CHECK(refuses(resource, 8, 2 * HSL_MAX_ALIGN));
    /* More than the heap holds, unless each one is given back. */
    for (std::size_t bytes = 0; bytes < 2 * HEAP_BYTES; bytes += 4000)
        CHECK(!refuses(resource, 4000, 8));
}

/* A list that moves to an equal resource keeps its nodes, which that resource then frees. */
void check_containers(hsl::memory_resource &cached, hsl::memory_resource &shared, hsl_heap *heap)
{
    std::pmr::unordered_map<int, std::pmr::list<int>> map(&cached);

    for (int i = 0; i < 10000; i++)
        map[i % 100].push_back(i);
    const int *node = &map[7].back();
    std::pmr::list<int> moved(std::move(map[7]), &shared);

    CHECK(hsl_heap_owns(heap, node));
    CHECK(&moved.back() == node && *node == 9907);
    std::thread([&moved] { moved.clear(); }).join();
}

} // namespace

int main()
{
    hsl_config config = {};

    config.bytes_per_node = HEAP_BYTES;
    config.pages = HSL_PAGES_4K;
    hsl_heap *heap = hsl_heap_create(&config, nullptr);
    hsl_heap *other_heap = hsl_heap_create(&config, nullptr);

    CHECK(heap != nullptr && other_heap != nullptr);
    hsl_lcore *lcore = hsl_lcore_attach(heap, HSL_CPU_CURRENT, nullptr);

    CHECK(lcore != nullptr);
    hsl::memory_resource cached(lcore), shared(heap), other(other_heap);

    CHECK(cached == shared && cached != other && cached != *std::pmr::new_delete_resource());
    check_containers(cached, shared, heap);
    check_sizes_and_alignments(cached, heap);
    check_sizes_and_alignments(other, other_heap);
    hsl_heap_destroy(heap);
    hsl_heap_destroy(other_heap);
    std::puts("finished");
}
