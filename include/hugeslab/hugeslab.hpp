/* SPDX-License-Identifier: BSD-3-Clause */
/* std::pmr containers on a hugeslab heap. C++17. */
#ifndef HUGESLAB_HPP
#define HUGESLAB_HPP

#include <cstddef>
#include <memory_resource>
#include <new>

#include <hugeslab/hugeslab.h>

namespace hsl
{

/*
 * Owns nothing: the lcore or heap outlives it. Resources on one heap compare equal, so containers
 * move between them without a copy. allocate() throws std::bad_alloc when nothing fits, or for an
 * alignment above HSL_MAX_ALIGN.
 */
class memory_resource final : public std::pmr::memory_resource
{
  public:
    /* For the one thread that uses `lcore`. */
    explicit memory_resource(hsl_lcore *lcore) noexcept
        : lcore_(lcore), heap_(hsl_lcore_heap(lcore))
    {
    }

    /* For any number of threads, with nothing cached. hugeslab/thread.hpp has the fast way. */
    explicit memory_resource(hsl_heap *heap) noexcept : lcore_(nullptr), heap_(heap)
    {
    }

  private:
    static constexpr std::size_t natural_align = 16;

    void *do_allocate(std::size_t size, std::size_t align) override
    {
        void *object;

        if (HSL_UNLIKELY(lcore_ == nullptr))
            object = hsl_heap_alloc_on(heap_, size, align, HSL_NODE_ANY);
        else if (HSL_UNLIKELY(align > natural_align))
            object = hsl_alloc_aligned(lcore_, size, align);
        else
            object = hsl_alloc(lcore_, size);
        if (HSL_UNLIKELY(object == nullptr))
            throw std::bad_alloc();
        return object;
    }

    void do_deallocate(void *object, std::size_t, std::size_t) override
    {
        if (HSL_UNLIKELY(lcore_ == nullptr))
            hsl_heap_free(heap_, object);
        else
            hsl_free(lcore_, object);
    }

    bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override
    {
        const auto *ours = dynamic_cast<const memory_resource *>(&other);

        return ours != nullptr && ours->heap_ == heap_;
    }

    hsl_lcore *lcore_;
    hsl_heap *heap_;
};

} // namespace hsl

#endif
