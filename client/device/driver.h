/* Loads NVIDIA's two libraries. Neither is ever closed, as other code in the process shares them.
 */
#pragma once

#include "device/device.h"
#include "device/nvidia.h"

#define CUDA_MEMBER(name, suffix, ...) unsigned (*(name))(__VA_ARGS__);
#define CUFILE_MEMBER(name, result, ...) result (*(name))(__VA_ARGS__);

extern struct cuda_functions {
	CUDA_FUNCTIONS(CUDA_MEMBER)
} cuda;

extern struct cufile_functions {
	CUFILE_FUNCTIONS(CUFILE_MEMBER)
} cufile;

/* Fills `cuda`, once. Every entry to this folder passes here or driver_forked before any lock. */
enum status driver_load(struct problem *problem);
bool driver_forked(void);

/* What a CUresult comes to. */
enum status driver_check(const char *call, unsigned result, struct problem *problem);

enum driver_switch {
	DRIVER_AUTO,
	DRIVER_ON,
	DRIVER_OFF,
};

struct driver_settings {
	enum driver_switch cufile, kernels;
};

enum status driver_read_settings(struct driver_settings *settings, struct problem *problem);

/* Whether `cufile` is filled and worth using. Sets the reason either way. Needs a current context.
 */
bool driver_load_cufile(enum driver_switch wanted, struct device_route *route);

/* These two set the reason and return false. `code` is a CUfileOpError. */
bool route_refuse(struct device_route *route, const char *format, ...) PRINTF_LIKE(2, 3);
bool route_refuse_cufile(struct device_route *route, const char *call, unsigned code);
