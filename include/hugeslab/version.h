/* SPDX-License-Identifier: BSD-3-Clause */
/* The release that a program is compiled with, and the one that it runs with. */
#ifndef HUGESLAB_VERSION_H
#define HUGESLAB_VERSION_H

#include <hugeslab/api.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HSL_VERSION_MAJOR 0
#define HSL_VERSION_MINOR 2
#define HSL_VERSION_PATCH 0

/* A later release has a higher number, also in #if. */
#define HSL_VERSION_NUMBER(major, minor, patch) (10000u * (major) + 100u * (minor) + (patch))
#define HSL_VERSION HSL_VERSION_NUMBER(HSL_VERSION_MAJOR, HSL_VERSION_MINOR, HSL_VERSION_PATCH)

/* The HSL_VERSION of the library that is loaded. */
HSL_API unsigned hsl_version(void);

#ifdef __cplusplus
}
#endif

#endif
