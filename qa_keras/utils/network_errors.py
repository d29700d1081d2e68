"""Names the cause of a failed HTTP request, whichever client made it."""

import ssl
from collections.abc import Iterator


def iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Iterate over an exception chain, following `__cause__`, or else `__context__`.

    Args:
        error: The outermost exception, or None for an empty chain.

    Yields:
        `error`, then each exception in the chain that led to it.
    """
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def get_status_code(error: BaseException) -> int | None:
    """Return the HTTP status of a failed request.

    Args:
        error: The request's exception.

    Returns:
        The status of the first response in its chain of causes, or None if no response arrived.
    """
    responses = (getattr(cause, "response", None) for cause in iterate_causes(error))
    return next((int(response.status_code) for response in responses if response is not None), None)


def is_certificate_error(error: BaseException) -> bool:
    """Return whether TLS certificate verification caused a request to fail.

    Args:
        error: The request's exception.

    Returns:
        True if it or one of its causes is an `ssl.SSLCertVerificationError`.
    """
    return any(isinstance(cause, ssl.SSLCertVerificationError) for cause in iterate_causes(error))


def describe_request_error(error: BaseException) -> str:
    """Describe the cause of a failed request.

    Args:
        error: The request's exception.

    Returns:
        A phrase for an error message.
    """
    if is_certificate_error(error):
        return (
            "the server's TLS certificate could not be verified (behind a proxy, set "
            "SSL_CERT_FILE and REQUESTS_CA_BUNDLE to its CA bundle)"
        )
    if (status_code := get_status_code(error)) == 429:
        return "the server's rate limit was exceeded (HTTP 429); retry later"
    if status_code:
        return f"the server answered HTTP {status_code}"
    reasons = (cause.strerror for cause in iterate_causes(error) if isinstance(cause, OSError))
    return next(filter(None, reasons), "no network, or the connection broke")
