#pragma once

#include "http/http.h"

yields void handler_serve(void *context, struct http_request *request);
