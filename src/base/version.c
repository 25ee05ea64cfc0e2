/* SPDX-License-Identifier: BSD-3-Clause */
#include <hugeslab/version.h>

unsigned hsl_version(void)
{
    return HSL_VERSION;
}
