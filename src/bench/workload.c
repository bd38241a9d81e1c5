#include "bench/workload.h"

#include <stdarg.h>

#include "command/command.h"

struct s3client_name bench_name(const struct bench *bench, struct key *key, const char *format, ...)
{
	const struct text *prefix = &bench->place->data_prefix;
	memcpy(key->text, prefix->data, prefix->size);
	va_list arguments;
	va_start(arguments, format);
	int size = vsnprintf(key->text + prefix->size, sizeof(key->text) - prefix->size, format,
	                     arguments);
	va_end(arguments);
	return (struct s3client_name){bench->place->bucket,
	                              {key->text, prefix->size + (size_t)size}};
}

void bench_abort_upload(struct s3client *client, const struct s3client_upload *upload)
{
	if (!s3client_upload_abort(client, upload) && s3client_status(client) != 404)
		command_fail(EXIT_FAILED, "an unfinished upload is left: %s",
		             s3client_error(client)->problem.text);
}

bool bench_measure(const struct bench *bench, const char *name, enum results_style style,
                   const struct task *task, struct measure *measure)
{
	*measure = (struct measure){0};
	if (!crew_run(bench->crew, task, measure, bench->problem))
		return false;
	results_phase(bench->results, name, style, measure);
	return true;
}

bool bench_with_crew(const struct bench *bench, uint64_t size, bool (*run)(const struct bench *))
{
	struct bench crewed = *bench;
	crewed.crew = crew_open(bench->config, size, place_record(bench->place), bench->problem);
	if (!crewed.crew)
		return false;
	bool done = run(&crewed);
	crew_close(crewed.crew);
	return done;
}
