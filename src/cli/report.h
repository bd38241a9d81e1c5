/*
 * Prints the admin API's answers for people, by their shape alone, so that a member which the
 * server gains shows up with no change here. Members named "bytes" or "..._bytes" print as sizes.
 */
#pragma once

#include <jansson.h>

/* A line for each plain member, then a block for each object and a table for each list of them. */
void report_object(json_t *object);

/* A row for each object of `rows`, and a column for each member that any of them has. */
void report_table(json_t *rows);
