#include "http/certificate.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/str.h"

struct certificate {
	char *chain_path, *key_path;
	pthread_mutex_t lock;
	SSL_CTX *context;
};

/* Without this, OpenSSL would wait for a passphrase at the terminal. */
static int refuse_passphrase(char *buffer, int size, int writing, void *asked)
{
	(void)buffer, (void)size, (void)writing;
	if (asked)
		*(bool *)asked = true;
	return -1;
}

static const char *explain_failure(const char *if_unreadable)
{
	unsigned long error = ERR_peek_error();
	if (ERR_SYSTEM_ERROR(error))
		return strerror(ERR_GET_REASON(error));
	int library = ERR_GET_LIB(error);
	const char *reason = ERR_reason_error_string(error);
	return reason && (library == ERR_LIB_SSL || library == ERR_LIB_X509) ? reason
	                                                                     : if_unreadable;
}

/* AES-128-GCM comes first: it is the fastest cipher wherever the CPU has AES instructions. */
static bool configure(SSL_CTX *context)
{
	SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_NO_RENEGOTIATION |
	                                     SSL_OP_NO_COMPRESSION);
	SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
	/* Tickets resume sessions, and unlike a cache they cost the server no memory. */
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
	return SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) &&
	       SSL_CTX_set_num_tickets(context, 1) &&
	       SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:"
	                                         "TLS_CHACHA20_POLY1305_SHA256") &&
	       SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM+AES128:ECDHE+AESGCM:ECDHE+CHACHA20");
}

static bool read_files(SSL_CTX *context, const struct certificate *certificate,
                       struct problem *problem)
{
	/* The key goes first: a certificate that does not fit then shows in the last check. */
	bool encrypted = false;
	SSL_CTX_set_default_passwd_cb_userdata(context, &encrypted);
	int loaded = SSL_CTX_use_PrivateKey_file(context, certificate->key_path, SSL_FILETYPE_PEM);
	SSL_CTX_set_default_passwd_cb_userdata(context, NULL);
	if (loaded != 1)
		return problem_set(
			problem, "cannot load the TLS key %s: %s", certificate->key_path,
			encrypted ? "it is protected by a passphrase"
				  : explain_failure("it holds no private key in PEM form"));
	if (SSL_CTX_use_certificate_chain_file(context, certificate->chain_path) != 1)
		return problem_set(problem, "cannot load the TLS certificate %s: %s",
		                   certificate->chain_path,
		                   explain_failure("it holds no certificate in PEM form"));
	if (SSL_CTX_check_private_key(context) != 1)
		return problem_set(problem, "the TLS key %s does not match the certificate %s",
		                   certificate->key_path, certificate->chain_path);
	return true;
}

bool certificate_reload(struct certificate *certificate, struct problem *problem)
{
	ERR_clear_error();
	SSL_CTX *context = SSL_CTX_new(TLS_server_method());
	bool loaded = context && configure(context)
	                      ? read_files(context, certificate, problem)
	                      : problem_set(problem, "cannot set up TLS: %s",
	                                    explain_failure("OpenSSL failed"));
	ERR_clear_error();
	if (loaded) {
		pthread_mutex_lock(&certificate->lock);
		SSL_CTX *old = certificate->context;
		certificate->context = context;
		pthread_mutex_unlock(&certificate->lock);
		context = old;
	}
	SSL_CTX_free(context);
	return loaded;
}

struct certificate *certificate_load(const char *chain_path, const char *key_path,
                                     struct problem *problem)
{
	if (!chain_path || !key_path) {
		problem_set(problem, "TLS needs both a certificate and its key");
		return NULL;
	}
	struct certificate *certificate = must_calloc(1, sizeof(*certificate));
	certificate->chain_path = str_duplicate(str_from(chain_path));
	certificate->key_path = str_duplicate(str_from(key_path));
	pthread_mutex_init(&certificate->lock, NULL);
	if (certificate_reload(certificate, problem))
		return certificate;
	certificate_free(certificate);
	return NULL;
}

SSL *certificate_new_session(struct certificate *certificate)
{
	pthread_mutex_lock(&certificate->lock);
	SSL *session = SSL_new(certificate->context);
	pthread_mutex_unlock(&certificate->lock);
	return session;
}

void certificate_free(struct certificate *certificate)
{
	if (!certificate)
		return;
	SSL_CTX_free(certificate->context);
	pthread_mutex_destroy(&certificate->lock);
	free(certificate->chain_path);
	free(certificate->key_path);
	free(certificate);
}
