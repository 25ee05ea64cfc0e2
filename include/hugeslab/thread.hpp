/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab-thread for std::pmr containers. C++17. */
#ifndef HUGESLAB_THREAD_HPP
#define HUGESLAB_THREAD_HPP

#include <cstddef>
#include <memory_resource>
#include <new>

#include <hugeslab/thread.h>

namespace hsl
{

/*
 * For any number of threads, each on its own lcore of the heap that hsl_thread_use_heap() chose.
 * It has no state, so all compare equal. allocate() throws std::bad_alloc when nothing fits, when
 * no heap is chosen, or for an alignment above HSL_MAX_ALIGN.
 */
class thread_resource final : public std::pmr::memory_resource
{
    static constexpr std::size_t natural_align = 16;

    void *do_allocate(std::size_t size, std::size_t align) override
    {
        void *object = HSL_LIKELY(align <= natural_align) ? hsl_thread_malloc(size)
                                                          : hsl_thread_aligned_alloc(align, size);

        if (HSL_UNLIKELY(object == nullptr))
            throw std::bad_alloc();
        return object;
    }

    void do_deallocate(void *object, std::size_t, std::size_t) override
    {
        hsl_thread_free(object);
    }

    bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override
    {
        return dynamic_cast<const thread_resource *>(&other) != nullptr;
    }
};

} // namespace hsl

#endif
