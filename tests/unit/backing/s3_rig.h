/* An S3 backing store in front of the scripted server. */
#pragma once

#include "backing/backing.h"
#include "s3client/fake_server.h"
#include "telemetry/knobs.h"

#define ERROR(code) "<Error><Code>" code "</Code></Error>"
#define EMPTY_LISTING "<ListBucketResult/>"

static struct {
	struct fake *fake;
	struct backing *backing;
	struct backing_call call;
} rig;

static inline struct backing_config rig_config(const char *url)
{
	return (struct backing_config){str_from(url), str_from(rig.fake->endpoint),
	                               .access_key = STR("ACCESS"), .secret_key = STR("the-secret"),
	                               .node = 0xabc};
}

static inline void rig_reopen(const char *url, const char *traits)
{
	struct backing_config config = rig_config(url);
	config.traits = str_from(traits);
	backing_close(rig.backing);
	rig.backing = backing_open(&config, &rig.call.problem);
	assert_non_null(rig.backing);
}

static inline int rig_start(void **state)
{
	int failed = fake_start(state);
	memset(&rig, 0, sizeof(rig));
	rig.fake = *state;
	rig_reopen("s3://b/p/", "s3");
	return failed;
}

static inline int rig_stop(void **state)
{
	backing_close(rig.backing);
	arena_clear(&rig.call.arena);
	knobs_reset();
	return fake_stop(state);
}
#define rig_test(name) cmocka_unit_test_setup_teardown(name, rig_start, rig_stop)

static inline void answer(unsigned status, const char *headers, const char *body)
{
	fake_answer(rig.fake, status, headers, body);
}

static inline const char *request(size_t number)
{
	return fake_request(rig.fake, number);
}
