/* Whole stages, for those in this folder that bring their own lane. */
#pragma once

#include "device/lane.h"

/* The upload is only queued when it returns. */
bool stage_upload(struct lane *lane, cuda_address to, const void *data, size_t size);
bool stage_download(struct lane *lane, cuda_address from, void *out, size_t size);
