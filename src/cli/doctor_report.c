#include "cli/doctor_report.h"

#include <stdio.h>

#include "base/units.h"
#include "cli/cli.h"

enum {
	line_width = 96,
	fed_percent_min = 80,
};

static const char *text_of(const json_t *object, const char *name)
{
	const char *text = json_string_value(json_object_get(object, name));
	return text ? text : "";
}

static double number_of(const json_t *object, const char *name)
{
	return json_number_value(json_object_get(object, name));
}

/* Further lines are indented as far as `label` is long. */
static void print_wrapped(const char *label, const char *words)
{
	struct text safe = {0};
	command_append_printable(&safe, str_from(words));
	size_t indent = strlen(label), column = indent;
	fputs(label, stdout);
	for (struct str rest = text_str(&safe); rest.size;) {
		struct str word = str_cut(&rest, ' ');
		if (column > indent && column + 1 + word.size > line_width)
			column = (size_t)printf("\n%*s", (int)indent, "") - 1;
		column += (size_t)printf("%s%.*s", column > indent ? " " : "", STR_ARG(word));
	}
	putchar('\n');
	text_free(&safe);
}

static void print_tenant(json_t *tenant)
{
	struct text line = {0};
	text_printf(&line, "%s (%s): %.1f requests and %s a second", text_of(tenant, "name"),
	            text_of(tenant, "class"), number_of(tenant, "requests_per_second"),
	            units_format_size((uint64_t)number_of(tenant, "bytes_per_second")).text);
	if (number_of(tenant, "requests") > 0)
		text_printf(
			&line, ", p99 up to %s",
			units_format_duration((uint64_t)number_of(tenant, "worst_p99_us") * 1000)
				.text);
	putchar('\n');
	print_wrapped("", line.data);
	line.size = 0;
	const char *cause;
	json_t *share;
	json_object_foreach(json_object_get(tenant, "shares"), cause, share) text_printf(
		&line, "%s%s %.0f%%", line.size ? ", " : "", cause, 100 * json_number_value(share));
	print_wrapped("  Its time in the server: ", line.data);
	text_free(&line);
}

static void print_findings(const json_t *findings, const char *tenant)
{
	unsigned rank = 0;
	for (size_t i = 0; i < json_array_size(findings); i++) {
		const json_t *finding = json_array_get(findings, i),
			     *evidence = json_object_get(finding, "evidence");
		if (strcmp(text_of(finding, "tenant"), tenant) != 0)
			continue;
		char label[16];
		snprintf(label, sizeof(label), "  %u. ", ++rank);
		print_wrapped(label, text_of(finding, "summary"));
		for (size_t line = 0; line < json_array_size(evidence); line++)
			print_wrapped("     - ", json_string_value(json_array_get(evidence, line)));
		print_wrapped("     To do: ", text_of(finding, "advice"));
	}
	if (!rank)
		puts("  Nothing holds it up.");
}

static void print_diagnosis(const json_t *answer)
{
	char label[64];
	uint64_t seconds = (uint64_t)(number_of(answer, "seconds") + 0.5);
	snprintf(label, sizeof(label),
	         "In the last %s: ", units_format_duration(seconds * 1000000000).text);
	print_wrapped(seconds ? label : "Just started: ", text_of(answer, "summary"));
	const json_t *tenants = json_object_get(answer, "tenants");
	for (size_t i = 0; i < json_array_size(tenants); i++) {
		json_t *tenant = json_array_get(tenants, i);
		print_tenant(tenant);
		print_findings(json_object_get(answer, "findings"), text_of(tenant, "name"));
	}
	putchar('\n');
}

static void print_checks(const json_t *checks, bool of_server)
{
	if (!json_array_size(checks))
		puts("Only the root key may check the server's host.");
	else
		puts(of_server ? "The server's host" : "This host");
	for (size_t i = 0; i < json_array_size(checks); i++) {
		const json_t *check = json_array_get(checks, i);
		const char *status = text_of(check, "status");
		print_wrapped(!strcmp(status, "ok")     ? "  ok       "
		              : !strcmp(status, "note") ? "  note     "
		                                        : "  WARNING  ",
		              text_of(check, "summary"));
		if (json_object_get(check, "advice"))
			print_wrapped("           ", text_of(check, "advice"));
	}
}

static void print_gpus(const json_t *gpus, const char *verdict)
{
	bool hungry = false;
	puts(json_array_size(gpus) ? "\nThis host's GPUs" : "\nNVML shows no GPU on this host.");
	for (size_t i = 0; i < json_array_size(gpus); i++) {
		const json_t *gpu = json_array_get(gpus, i);
		double busy = number_of(gpu, "busy_percent");
		bool known = json_is_number(json_object_get(gpu, "busy_percent"));
		hungry |= known && busy < fed_percent_min;
		printf("  %zu  %s: ", i, text_of(gpu, "name"));
		if (known)
			printf("%.0f%% busy\n", busy);
		else
			puts("it does not say how busy it is");
	}
	if (hungry && *verdict)
		print_wrapped("  ",
		              strcmp(verdict, "waiting") != 0
		                      ? "This server is not why a GPU is idle. Look at the "
		                        "loader's workers, at decoding, and at the other ranks."
		                      : "If an idle GPU's job is among the tenants that wait, "
		                        "start there.");
}

void doctor_report(json_t *answer)
{
	const char *verdict = text_of(answer, "verdict");
	if (json_object_get(answer, "no_server"))
		print_wrapped("No server was examined: ", text_of(answer, "no_server"));
	if (*verdict)
		print_diagnosis(answer);
	print_checks(json_object_get(answer, "checks"), *verdict);
	print_gpus(json_object_get(answer, "gpus"), verdict);
}
