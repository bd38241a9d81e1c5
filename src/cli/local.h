/* Tells the S3 client of the server that this user runs on this host. For the main thread. */
#pragma once

#include "s3client/config.h"

s3client_local_finder local_find;
