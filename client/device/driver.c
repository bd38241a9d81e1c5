#include "device/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/str.h"

struct cuda_functions cuda;
struct cufile_functions cufile;

struct symbol {
	const char *name;
	void *slot; /* a pointer to a function */
};

static bool load_library(const char *file, const struct symbol *symbols, size_t count,
                         struct problem *problem)
{
	void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return problem_set(problem, "%s", dlerror());
	for (size_t i = 0; i < count; i++) {
		void *function = dlsym(library, symbols[i].name);
		if (!function)
			return problem_set(problem, "%s lacks %s; CUDA 12.0 or later is needed",
			                   file, symbols[i].name);
		memcpy(symbols[i].slot, &function, sizeof function);
	}
	return true;
}

/* The CUDA driver */

static _Atomic pid_t cuda_process;
static bool cuda_ready;
static struct problem cuda_problem;

static void load_cuda(void)
{
#define CUDA_SYMBOL(name, suffix, ...) {#name suffix, &cuda.name},
	static const struct symbol symbols[] = {CUDA_FUNCTIONS(CUDA_SYMBOL)};
	struct problem why;
	if (!load_library("libcuda.so.1", symbols, COUNT_OF(symbols), &why)) {
		problem_set(&cuda_problem, "GPU memory needs NVIDIA's driver: %s", why.text);
		return;
	}
	cuda_process = getpid();
	cuda_ready = !driver_check("cuInit", cuda.cuInit(0), &cuda_problem);
}

bool driver_forked(void)
{
	pid_t owner = cuda_process;
	return owner && owner != getpid();
}

#define AFTER_FORK                                                                                 \
	"CUDA cannot be used in the child of a process that has used it: read into host memory, "  \
	"or start the child with exec or \"spawn\""

enum status driver_load(struct problem *problem)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (driver_forked()) {
		problem_set(problem, AFTER_FORK);
		return STATUS_UNAVAILABLE;
	}
	pthread_once(&once, load_cuda);
	if (cuda_ready)
		return STATUS_OK;
	*problem = cuda_problem;
	return STATUS_UNAVAILABLE;
}

enum status driver_check(const char *call, unsigned result, struct problem *problem)
{
	if (!result)
		return STATUS_OK;
	const char *name = NULL, *text = NULL;
	cuda.cuGetErrorName(result, &name);
	cuda.cuGetErrorString(result, &text);
	/* This is how the driver answers after a fork that came before our first call. */
	bool forked = result == NV_CUDA_ERROR_NOT_INITIALIZED;
	problem_set(problem, "%s: %s (%s, %u)%s", call, text ? text : "unknown error",
	            name ? name : "CUDA", result, forked ? ". " AFTER_FORK : "");
	return result == NV_CUDA_ERROR_OUT_OF_MEMORY ? STATUS_BUSY : STATUS_IO_ERROR;
}

/* Settings */

static bool read_switch(const char *name, enum driver_switch *value, struct problem *problem)
{
	static const char *const words[][4] = {
		[DRIVER_AUTO] = {"auto", ""},
		[DRIVER_ON] = {"on", "true", "yes", "1"},
		[DRIVER_OFF] = {"off", "false", "no", "0"},
	};
	const char *typed = getenv(name);
	struct str text = str_trim(str_from(typed ? typed : ""));
	for (*value = DRIVER_AUTO; *value <= DRIVER_OFF; ++*value)
		for (size_t i = 0; i < COUNT_OF(words[0]) && words[*value][i]; i++)
			if (str_equal_nocase(text, str_from(words[*value][i])))
				return true;
	return problem_set(problem, "%s must be auto, on or off", name);
}

enum status driver_read_settings(struct driver_settings *settings, struct problem *problem)
{
	bool valid = read_switch("STOKER_CUFILE", &settings->cufile, problem) &&
	             read_switch("STOKER_KERNELS", &settings->kernels, problem);
	return valid ? STATUS_OK : STATUS_INVALID;
}

/* cuFile */

bool route_refuse(struct device_route *route, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(route->reason, sizeof route->reason, format, arguments);
	va_end(arguments);
	return false;
}

bool route_refuse_cufile(struct device_route *route, const char *call, unsigned code)
{
#define CUFILE_ERROR_NAME(name, value) code == (value) ? #name:
	return route_refuse(route, "%s failed with %u: %s", call, code,
	                    CUFILE_ERRORS(CUFILE_ERROR_NAME) "see cufile.log");
}

static bool cufile_ready;
static struct device_route cufile_refusal;
static struct cufile_properties cufile_properties;

static bool open_cufile(struct device_route *route)
{
#define CUFILE_SYMBOL(name, ...) {#name, &cufile.name},
	static const struct symbol symbols[] = {CUFILE_FUNCTIONS(CUFILE_SYMBOL)};
	struct problem why;
	if (!load_library("libcufile.so.0", symbols, COUNT_OF(symbols), &why))
		return route_refuse(route, "no cuFile: %s", why.text);
	unsigned code = cufile.cuFileDriverOpen().err;
	if (code && code != NV_CU_FILE_DRIVER_ALREADY_OPEN)
		return route_refuse_cufile(route, "cuFileDriverOpen", code);

	/* NVIDIA has lengthened this struct before, without a new symbol. */
	struct cufile_properties room[8] = {0};
	code = cufile.cuFileDriverGetProperties(room).err;
	cufile_properties = room[0];
	return !code || route_refuse_cufile(route, "cuFileDriverGetProperties", code);
}

static void load_cufile(void)
{
	cufile_ready = open_cufile(&cufile_refusal);
}

bool driver_load_cufile(enum driver_switch wanted, struct device_route *route)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (wanted == DRIVER_OFF)
		return route_refuse(route, "STOKER_CUFILE is off");
	/* Asked first: without it, cuFileDriverOpen has been known to close stdin. */
	if (wanted == DRIVER_AUTO && access("/dev/nvidia-fs0", F_OK))
		return route_refuse(route, "no GPUDirect Storage: /dev/nvidia-fs0 is missing");
	pthread_once(&once, load_cufile);
	if (!cufile_ready)
		return route_refuse(route, "%s", cufile_refusal.reason);

	if (!cufile_properties.nvfs.dstatusflags) {
		route_refuse(route,
		             "cuFile reports no storage with a direct path, so it would copy "
		             "through host memory");
		return wanted == DRIVER_ON;
	}
	snprintf(route->reason, sizeof route->reason,
	         "cuFile (nvidia-fs %u.%u) may still copy through host memory; only its statistics "
	         "prove DMA",
	         cufile_properties.nvfs.major_version, cufile_properties.nvfs.minor_version);
	return true;
}
