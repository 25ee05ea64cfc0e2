/* SPDX-License-Identifier: BSD-3-Clause */
#include "debug/place.h"

#include <link.h>
#include <stdio.h>
#include <unistd.h>

#include "os/process.h"

static int find_file(struct dl_phdr_info *object, __attribute__((unused)) size_t size,
                     void *context)
{
    struct place *place = context;

    if (!loaded_file_holds(object, place->offset))
        return 0;
    place->offset -= object->dlpi_addr;
    /* The program has no name in the list. */
    if (object->dlpi_name[0] == '\0')
        (void)!readlink("/proc/self/exe", place->file, sizeof(place->file) - 1);
    else
        snprintf(place->file, sizeof(place->file), "%s", object->dlpi_name);
    return 1;
}

struct place hsl_place_of(uintptr_t return_address)
{
    struct place place = {.offset = return_address - 1};

    dl_iterate_phdr(find_file, &place);
    return place;
}
