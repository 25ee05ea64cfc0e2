/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Every form of new and delete. Built as a program, as a program that replaces the simplest forms
 * (REPLACE), and as a plug-in for a host that has no C++ library. main() returns the failed line.
 */
#include <cstdint>
#include <cstdlib>
#include <malloc.h>
#include <new>

#define CHECK(condition)                                                                           \
    if (!(condition))                                                                              \
    return __LINE__

namespace
{
volatile std::size_t impossible = SIZE_MAX / 4;
constexpr std::align_val_t wide{4096};
int handler_calls, own_news, own_deletes;

void give_up_third_time()
{
    if (++handler_calls % 3 == 0)
        std::set_new_handler(nullptr);
}

void throw_at_once()
{
    throw std::bad_alloc();
}

template <typename Allocate> bool throws(Allocate allocate)
{
    try {
        allocate();
    } catch (const std::bad_alloc &) {
        return true;
    }
    return false;
}

void *aligned(void *object)
{
    if (object == nullptr || reinterpret_cast<std::uintptr_t>(object) % 4096 != 0)
        std::abort();
    return object;
}

constexpr int PAIRS = 12;

void use_each_form(std::size_t size)
{
    operator delete(operator new(size));
    operator delete(operator new(size), size);
    operator delete(operator new(size, std::nothrow), std::nothrow);
    operator delete[](operator new[](size));
    operator delete[](operator new[](size), size);
    operator delete[](operator new[](size, std::nothrow), std::nothrow);
    operator delete(aligned(operator new(size, wide)), wide);
    operator delete(aligned(operator new(size, wide)), size, wide);
    operator delete(aligned(operator new(size, wide, std::nothrow)), wide, std::nothrow);
    operator delete[](aligned(operator new[](size, wide)), wide);
    operator delete[](aligned(operator new[](size, wide)), size, wide);
    operator delete[](aligned(operator new[](size, wide, std::nothrow)), wide, std::nothrow);
}
} // namespace

#if REPLACE
void *operator new(std::size_t size, std::align_val_t align)
{
    void *object;

    while ((object = memalign(static_cast<std::size_t>(align), size)) == nullptr) {
        if (std::get_new_handler() == nullptr)
            throw std::bad_alloc();
        std::get_new_handler()();
    }
    own_news++;
    return object;
}

void *operator new(std::size_t size)
{
    return operator new (size, std::align_val_t{16});
}

void operator delete(void *object) noexcept
{
    own_deletes++;
    std::free(object);
}

void operator delete(void *object, std::align_val_t) noexcept
{
    operator delete(object);
}
#endif

int main()
{
    /* More than the heap in all, so a delete that does not free makes glibc grow. */
    constexpr int rounds = 4000;
    struct mallinfo2 glibc = mallinfo2();
    void *held = operator new(20000);
    bool from_glibc = mallinfo2().uordblks != glibc.uordblks;

    operator delete(held);
    CHECK(!from_glibc);
    own_news = own_deletes = 0;
    use_each_form(0);
    for (int round = 1; round < rounds; round++)
        use_each_form(20000);
    CHECK(mallinfo2().arena == glibc.arena);
    CHECK(own_news == REPLACE * PAIRS * rounds && own_deletes == own_news);

    CHECK(throws([] { operator delete(operator new(impossible)); }));
    CHECK(throws([] { operator delete[](operator new[](impossible)); }));
    CHECK(throws([] { operator delete(operator new(impossible, wide), wide); }));
    CHECK(throws([] { operator delete[](operator new[](impossible, wide), wide); }));
    std::set_new_handler(give_up_third_time);
    CHECK(throws([] { operator delete(operator new(impossible)); }) && handler_calls == 3);
    std::set_new_handler(throw_at_once);
    CHECK(operator new(impossible, std::nothrow) == nullptr);
    CHECK(operator new[](impossible, std::nothrow) == nullptr);
    CHECK(operator new(impossible, wide, std::nothrow) == nullptr);
    CHECK(operator new[](impossible, wide, std::nothrow) == nullptr);
    return 0;
}
