/* SPDX-License-Identifier: BSD-3-Clause */
#include "pool/config.h"

#include "base/error.h"
#include "pool/depot.h"
#include "slab/class.h"

/* NOLINTBEGIN(misc-redundant-expression): equal by design */
_Static_assert(HSL_POOL_MAX_COUNT <= DEPOT_MAX_OBJECTS, "a depot cannot hold the largest pool");
_Static_assert(HSL_POOL_MAX_ELASTIC_SIZE <= SUPERSLAB_BYTES, "a span lies within a superslab");
/* NOLINTEND(misc-redundant-expression) */

static int check_fields(const struct hsl_pool_config *config, struct hsl_error *error)
{
    if (config->name != NULL && strnlen(config->name, HSL_POOL_NAME_SIZE) == HSL_POOL_NAME_SIZE)
        return hsl_error_set(error, EINVAL, "a pool's name has at most %d bytes",
                             HSL_POOL_NAME_SIZE - 1);
    if (config->max_count == 0 || config->count > HSL_POOL_MAX_COUNT)
        return hsl_error_set(error, EINVAL, "a pool's count is from 1 to %zu, not %zu",
                             HSL_POOL_MAX_COUNT, config->count);
    if (config->max_count < config->count || config->max_count > HSL_POOL_MAX_COUNT)
        return hsl_error_set(error, EINVAL,
                             "a pool's max_count is from its count, %zu, to %zu, not %zu",
                             config->count, HSL_POOL_MAX_COUNT, config->max_count);
    if (!align_is_valid(config->align))
        return hsl_error_set(error, EINVAL, "a pool's align is a power of two up to %zu, not %zu",
                             HSL_MAX_ALIGN, config->align);
    if (config->object_size == 0)
        return hsl_error_set(error, EINVAL, "a pool's object_size cannot be 0");
    if (config->cache_size > HSL_POOL_MAX_CACHE)
        return hsl_error_set(error, EINVAL, "a pool's cache_size is at most %d, not %zu",
                             HSL_POOL_MAX_CACHE, config->cache_size);
    return 0;
}

static int check_layout(const struct hsl_pool_config *config, size_t stride, size_t header,
                        struct hsl_error *error)
{
    bool elastic = config->max_count > config->count;
    size_t bytes;

    if (stride < config->object_size || __builtin_mul_overflow(stride, config->count, &bytes))
        return hsl_error_set(error, ENOMEM, "%zu objects of %zu bytes fit in no heap",
                             config->count, config->object_size);
    if (elastic && config->dense)
        return hsl_error_set(error, EINVAL, "a dense pool cannot grow: leave max_count out");
    if (elastic && stride > HSL_POOL_MAX_ELASTIC_SIZE - header)
        return hsl_error_set(error, EINVAL,
                             "an elastic pool's stride is at most %zu bytes, not %zu",
                             HSL_POOL_MAX_ELASTIC_SIZE - header, stride);
    if (config->within_page && stride > SUPERSLAB_BYTES)
        return hsl_error_set(error, EINVAL, "objects of %zu bytes cannot lie within a 2 MiB page",
                             stride);
    if (config->within_page && config->dense && bytes > SUPERSLAB_BYTES && !is_power_of_two(stride))
        return hsl_error_set(error, EINVAL,
                             "a dense pool above 2 MiB stays within pages only if its stride is a "
                             "power of two, and %zu is not",
                             stride);
    return 0;
}

int hsl_pool_config_complete(struct hsl_pool_config *config, size_t header,
                             struct pool_shape *shape, struct hsl_error *error)
{
    config->align = config->align != 0 ? config->align : CACHE_LINE;
    config->max_count = config->max_count != 0 ? config->max_count : config->count;

    int status = check_fields(config, error);
    size_t size = config->object_size + header;

    if (status != 0)
        return status;
    /* A span has a slot for every granule at most. */
    size_t stride =
        align_up(config->max_count > config->count ? max_size(size, GRANULE) : size, config->align);
    bool by_stride = config->dense && config->within_page && is_power_of_two(stride);

    *shape = (struct pool_shape){
        .count = config->count,
        .stride = stride,
        .align = divide_up(by_stride ? stride : config->align, SLAB_BYTES),
        .one_range = config->dense,
        .within_page = config->within_page && !config->dense,
    };
    return check_layout(config, stride, header, error);
}
