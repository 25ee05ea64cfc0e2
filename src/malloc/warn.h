/* SPDX-License-Identifier: BSD-3-Clause */
/* The drop-in's messages, which must not disturb the program that it serves. */
#ifndef HSL_MALLOC_WARN_H
#define HSL_MALLOC_WARN_H

/* From now on, a file that the program puts in stderr's place gets no message. */
void hsl_warn_remember_stderr(void);

/* One line on stderr. Leaves errno alone. */
void hsl_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The same, and ends the process. */
#define hsl_refuse(...) (hsl_warn(__VA_ARGS__), hsl_process_refuse())
_Noreturn void hsl_process_refuse(void);

#endif
