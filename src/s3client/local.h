/* Tells the S3 client of the server that this user runs on this host. One thread at a time. */
#pragma once

#include "s3client/config.h"

s3client_local_finder local_find;
