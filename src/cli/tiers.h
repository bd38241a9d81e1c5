/* What `flush`, `evict` and `prefetch` share, and how a bucket's tier is shown. */
#pragma once

#include "cli/remote.h"
#include "s3client/objects.h"

/* Takes [s3://]BUCKET[/KEY]. False if no bucket could have that name. */
bool tiers_parse_address(struct str typed, struct s3client_name *name);

/* With both strings terminated. False after a complaint. */
bool tiers_take_operand(struct remote *remote, size_t operand, struct s3client_name *target);

static inline bool tiers_take_target(struct remote *remote, struct s3client_name *target)
{
	return tiers_take_operand(remote, 0, target);
}

/*
 * Prints `summary` as JSON, or else `words`, and the failure if there is one. Takes the reference,
 * and returns the exit status.
 */
int tiers_conclude(const struct remote *remote, json_t *summary, const char *words,
                   const struct remote_failure *failure);

/* As report_object, for the answers that hold one bucket and all of them. */
void tiers_report_bucket(json_t *bucket);
void tiers_report_status(json_t *status);
