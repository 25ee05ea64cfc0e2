/* SPDX-License-Identifier: BSD-3-Clause */
/* The subcommands of hugeslab. Each gets "hugeslab NAME" as argv[0], for getopt's messages. */
#ifndef HUGESLAB_COMMANDS_H
#define HUGESLAB_COMMANDS_H

#define EXIT_USAGE 2

int doctor_main(int argc, char **argv);
int run_main(int argc, char **argv);
int top_main(int argc, char **argv);

#endif
