/* SPDX-License-Identifier: BSD-3-Clause */
/* hsl::thread_resource. */
#undef NDEBUG
#include <cassert>
#include <list>
#include <thread>

#include <hugeslab/thread.hpp>

namespace
{

hsl_node_stats stats_of(const hsl_heap *heap)
{
    hsl_node_stats stats;
    int result = hsl_stats_node(heap, HSL_NODE_ANY, &stats);

    assert(result == 0);
    return stats;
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

} // namespace

int main()
{
    hsl::thread_resource resource, another;
    hsl_config config = {};

    assert(resource == another && resource != *std::pmr::new_delete_resource());
    assert(refuses(resource, 8, 8));
    config.bytes_per_node = 16 << 20;
    config.pages = HSL_PAGES_4K;

    hsl_heap *heap = hsl_heap_create(&config, nullptr);

    if (heap == nullptr || hsl_thread_use_heap(heap, nullptr) != 0)
        return 1;
    for (std::size_t align = 1; align <= HSL_MAX_ALIGN; align *= 2) {
        void *object = resource.allocate(24, align);

        assert(hsl_heap_owns(heap, object));
        assert(reinterpret_cast<std::uintptr_t>(object) % align == 0);
        another.deallocate(object, 24, align);
    }
    assert(refuses(resource, 32 << 20, 8) && refuses(resource, 8, 2 * HSL_MAX_ALIGN));

    std::pmr::list<int> list(&resource);

    std::thread([&] {
        list.resize(1000);
        assert(stats_of(heap).lcores == 2);
    }).join();
    assert(stats_of(heap).lcores == 1 && stats_of(heap).in_use >= 1000 * sizeof(int));
    list.clear();
    assert(stats_of(heap).in_use == 0);
    hsl_heap_destroy(heap);
}
